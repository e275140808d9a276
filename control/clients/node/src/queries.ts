// Sequences that make a terminal type something back. They are the same as those that control and the CLI know.
// Text here has one character a byte, so that its indices are offsets.

/** What a query and its reply have in common, such as `cursor` or `color 11`. */
export type Topic = string;

/** The longest sequence that is recognised, and so the most that is held back. */
const MAX_SEQUENCE = 8192;
const ESC = 0x1b;

/** All that may be a query. Colours and cursor movements, which are most of a flood, are turned away first. */
const CANDIDATE =
  /\x1b(?!\[[0-;]*[A-Mm])(?:\[(?:\?[0-;]*[mgS]|[0-?]*[ -/]*[cnpqt-y|R])|Z|\][^\x07\x18\x1a\x1b]*(?:\x07|\x1b\\)|[P_][^\x18\x1a\x1b]*\x1b\\)/g;
/** A sequence that reaches to the end. ESC begins a new one wherever it stands, so none begins further back. */
const UNFINISHED = /\x1b(?:\[[ -?]*|(?:\][^\x07\x18\x1a\x1b]*|[PX^_][^\x18\x1a\x1b]*)\x1b?|[ -/]*)$/y;

/** By what follows `CSI`, without leading zeros or parameters after the first. */
const CSI_QUERIES: [RegExp, Topic][] = [
  [/^c$/, 'attributes'],
  [/^>c$/, 'secondary attributes'],
  [/^=c$/, 'tertiary attributes'],
  [/^5n$/, 'status'],
  [/^\??6n$/, 'cursor'],
  [/^(\??\d*)\$p$/, 'mode $1'],
  [/^>q$/, 'version'],
  [/^\?u$/, 'keyboard'],
  [/^\?4m$/, 'other keys'],
  [/^18t$/, 'cells'],
  [/^(?:(?:11|1[3-69]|2[01])t|\?\d*[nmgS]|1?x|\d*(?:\$[wu]|&u|"v|\*y|['#]\||#R))$/, 'other'],
];

/** The topic of the first pattern that a whole CSI fits. */
export function csiTopic(sequence: string, table: [RegExp, Topic][]): Topic | undefined {
  const short = sequence.slice(2).replace(/^([<-?]?)0*(\d*)[\d:;]*/, '$1$2');
  const found = table.find(([pattern]) => pattern.test(short));
  return found && short.replace(...found);
}

/** What is between the introducer of an OSC, DCS or APC and its terminator. */
export function stringBody(sequence: string): string {
  return sequence.slice(2, sequence.endsWith('\x07') ? -1 : -2);
}

function oscTopics(body: string): Topic[] {
  const [name = '', ...fields] = body.split(';');
  const [command, first = ''] = [/^\d+$/.test(name) ? Number(name) : -1, fields[0]];
  if (command === 4) {
    return fields.flatMap((value, at) => (at % 2 === 1 && value === '?' ? [`color ${Number(fields[at - 1])}`] : []));
  }
  if (command >= 10 && command <= 19) {
    // Each further value is for the next command: `10;?;?` asks for 10 and 11.
    return fields.slice(0, 20 - command).flatMap((value, at) => (value === '?' ? [`osc ${command + at}`] : []));
  }
  const asks =
    ((command === 5 || command === 52) && fields.includes('?')) ||
    ((command === 22 || command === 50) && first.startsWith('?')) ||
    (command >= 60 && command <= 62) ||
    (command === 21 && fields.some((field) => field.endsWith('=?'))) ||
    (command === 99 && /(?:^|:)p=(?:\?|alive)(?::|$)/.test(first)) ||
    (command === 7501 && body.endsWith(';?') && fields.length === 1) ||
    (command === 1337 && /^Report|^Capabilities$/.test(first));
  return asks ? [`osc ${command}`] : [];
}

/** One topic for each reply that a whole sequence asks for; none if it is no query. */
function topicsOf(sequence: string): Topic[] {
  if (sequence.length > MAX_SEQUENCE) return [];
  if (sequence[1] === 'Z') return ['attributes'];
  if (sequence[1] === '[') return [csiTopic(sequence, CSI_QUERIES) ?? []].flat();
  const body = stringBody(sequence);
  if (sequence[1] === ']') return oscTopics(body);
  if (sequence[1] === '_') return /^G(?:[^;]*,)?a=q(?:[,;]|$)/.test(body) ? ['graphics'] : [];
  if (body.startsWith('+q')) return body.split(';').map(() => 'capability');
  if (body.startsWith('$q')) return ['setting'];
  return body.startsWith('+Q') ? ['other'] : [];
}

/** Where the sequence begins that is unfinished at the end of `text`; its length if there is none. */
function unfinishedFrom(text: string): number {
  const last = text.lastIndexOf('\x1b');
  // An ESC at the very end may be half of a string's terminator.
  const before = last > 0 && last === text.length - 1 ? text.lastIndexOf('\x1b', last - 1) : -1;
  for (const start of [before, last]) {
    UNFINISHED.lastIndex = start;
    if (start >= 0 && UNFINISHED.test(text)) return start;
  }
  return text.length;
}

/** Finds the queries in output however it is cut, and takes out those that are another terminal's to answer. */
export class QueryFilter {
  readonly #passed: (topics: Topic[], end: number) => void;
  /** The start of a sequence whose end has not come. */
  #open = '';
  /** How much of that has been passed on. */
  #shown = 0;

  /** `passed` hears of each query that is let through, with the offset just past it. */
  constructor(passed: (topics: Topic[], end: number) => void) {
    this.#passed = passed;
  }

  /** What the terminal is to be given. The driver gets every byte at once; for others, an unfinished sequence waits. */
  filter(bytes: Buffer, offset: number, driver: boolean): Buffer {
    if (this.#open === '' && !bytes.includes(ESC)) return bytes;
    const text = this.#open + bytes.toString('latin1');
    const [base, openFrom] = [offset - this.#open.length, unfinishedFrom(text)];
    const isAllShown = this.#shown === this.#open.length;
    let [out, given] = ['', this.#shown];
    CANDIDATE.lastIndex = 0;
    for (let found; (found = CANDIDATE.exec(text));) {
      const [topics, end] = [topicsOf(found[0]), CANDIDATE.lastIndex];
      if (topics.length === 0) continue;
      if (driver) {
        this.#passed(topics, base + end);
        continue;
      }
      // CAN cancels a query whose start has been shown, and a sequence that the query's ESC would have cut short.
      const isInside = found.index < given || unfinishedFrom(text.slice(0, found.index)) < found.index;
      out += text.slice(given, found.index) + (isInside ? '\x18' : '');
      given = end;
    }
    this.#open = text.slice(openFrom);
    let held = driver ? 0 : text.length - Math.max(openFrom, given);
    if (this.#open.length > MAX_SEQUENCE) {
      // All that still matters is how it will end, so a short one of its kind that is no query stands in.
      const escape = this.#open.endsWith('\x1b') ? '\x1b' : '';
      this.#open = this.#open.slice(0, 2) + (this.#open[1] === '[' ? ' 0' : 'x') + escape;
      held = driver ? 0 : escape.length;
    }
    this.#shown = this.#open.length - held;
    if (isAllShown && held === 0 && given <= text.length - bytes.length) return bytes;
    return Buffer.from(out + text.slice(given, text.length - held), 'latin1');
  }

  /** Forgets an unfinished sequence, and gives the part that was held back. */
  reset(): Buffer {
    const held = Buffer.from(this.#open.slice(this.#shown), 'latin1');
    [this.#open, this.#shown] = ['', 0];
    return held;
  }
}
