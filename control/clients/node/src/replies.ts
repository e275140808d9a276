// Tells typing from what a terminal sends by itself, and pairs its replies with the queries that it was given.

import { type Topic, csiTopic, stringBody } from './queries.js';

/** Bounds the memory of a flood of queries that the terminal ignores. */
const MAX_AWAITED = 16_384;
/** A longer reply, such as a clipboard, does not fit in a frame and goes as input. */
const MAX_REPLY = 65_536;
/** The bit of a mouse report's button that says that the mouse only moved; also the older encodings' bias. */
const MOTION = 32;

/** Control reads OSC 7501 status reports whatever the terminal is, so the query for them is answered here. */
const PROGRAM_STATUS: Topic = 'osc 7501';
const PROGRAM_STATUS_REPLY = Buffer.from('\x1b]7501;?\x1b\\');

/** Whole sequences that begin as reports do. `ESC ]` and `ESC P` alone are keys with Alt. */
const SEQUENCE = /\x1b(?:\[M[\0 -\xff]{3}|\[[ -?]*[@-~]|(?:\][\dlL]|P[\d>!]|_G)[^\0-\x1f]*(?:\x07|\x1b\\))/g;
/** Focus, a resize, a mouse button's release, and kitty's releases and its lock and modifier keys on their own. */
const PASSIVE =
  /^(?:[IO]|48;[\d:;]*t|<[\d;]*m|(?:5735[89]|57360|5744[1-9]|5745[0-4])(?:[:;][\d:;]*)?u|[\d:]*;\d*:3(?:;[\d:]*)?.)$/;

const CSI_REPLIES: [RegExp, Topic][] = [
  [/^\?\d*c$/, 'attributes'],
  [/^>\d*c$/, 'secondary attributes'],
  [/^\d*n$/, 'status'],
  [/^\??\d*R$/, 'cursor'],
  [/^(\??\d*)\$y$/, 'mode $1'],
  [/^\?\d*u$/, 'keyboard'],
  [/^>4m$/, 'other keys'],
  [/^8t$/, 'cells'],
  // No key has a private marker, an intermediate or these final bytes.
  [/^(?:[<-?].*|\d*[ -/].+|\d*[mtx])$/, 'other'],
];

const STRING_REPLIES: [RegExp, Topic][] = [
  [/^\]4;0*(\d+);.*/s, 'color $1'],
  [/^\]0*(\d+).*/s, 'osc $1'],
  [/^P>\|.*/s, 'version'],
  [/^P!\|.*/s, 'tertiary attributes'],
  [/^P.\$r.*/s, 'setting'],
  [/^P.\+r.*/s, 'capability'],
  [/^_.*/s, 'graphics'],
];

const COLOR_NAMES: Partial<Record<Topic, string>> = {
  'osc 10': 'foreground',
  'osc 11': 'background',
  'osc 12': 'cursor',
};

/** Where the pieces of a terminal's input go. */
export interface InputSink {
  /** Keys, clicks and pastes are `typed`. Focus reports, mouse motion and stray replies are not. */
  input(bytes: Buffer, typed: boolean): void;
  /** The answer to the query that ends at the offset `sequence`. */
  reply(sequence: number, bytes: Buffer): void;
  /** What a reply says about one of the terminal's colours. */
  color(name: string, value: string): void;
}

function mouseButton(sequence: string): number | undefined {
  if (sequence.startsWith('\x1b[M') && sequence.length === 6) return sequence.charCodeAt(3) - MOTION;
  const [, modern, button] = /^\x1b\[(<?)(\d+);[\d;]*M$/.exec(sequence) ?? [];
  return button === undefined ? undefined : Number(button) - (modern ? 0 : MOTION);
}

function replyTopic(sequence: string): Topic | undefined {
  if (sequence[1] === '[') return csiTopic(sequence, CSI_REPLIES);
  const text = sequence.slice(1);
  const found = STRING_REPLIES.find(([pattern]) => pattern.test(text));
  return found ? text.replace(...found) : 'other';
}

/** A terminal emulator hands over each report whole, so nothing is held back for a later write. */
export class InputSorter {
  readonly #sink: InputSink;
  /** The replies that may still come, oldest first. */
  #awaited: { topic: Topic; sequence: number }[] = [];
  #inPaste = false;

  constructor(sink: InputSink) {
    this.#sink = sink;
  }

  /** Expects the replies to a query. Their sequence numbers count up to the offset just past it. */
  expect(topics: Topic[], end: number): void {
    this.#awaited.push(...topics.map((topic, at) => ({ topic, sequence: end + 1 - topics.length + at })));
    if (this.#awaited.length > 2 * MAX_AWAITED) this.#awaited = this.#awaited.slice(-MAX_AWAITED);
    this.#giveOwnReplies();
  }

  sort(bytes: Buffer): void {
    let given = 0;
    for (const { 0: sequence, index } of bytes.includes(0x1b) ? bytes.toString('latin1').matchAll(SEQUENCE) : []) {
      const meaning = this.#meaning(sequence);
      if (meaning === 'typed') continue;
      if (given < index) this.#sink.input(bytes.subarray(given, index), true);
      given = index + sequence.length;
      if (meaning === 'passive') this.#sink.input(bytes.subarray(index, given), false);
      else if (meaning !== 'dropped') this.#sink.reply(meaning, Buffer.from(sequence, 'latin1'));
    }
    if (given < bytes.length) this.#sink.input(given === 0 ? bytes : bytes.subarray(given), true);
    this.#giveOwnReplies();
  }

  /** The host drops a reply that comes after a later one, so ours wait for the terminal's earlier ones. */
  #giveOwnReplies(): void {
    for (let next = this.#awaited[0]; next?.topic === PROGRAM_STATUS; next = this.#awaited[0]) {
      this.#sink.reply(next.sequence, PROGRAM_STATUS_REPLY);
      this.#awaited.shift();
    }
  }

  /** A number is the sequence of a reply. */
  #meaning(sequence: string): 'typed' | 'passive' | 'dropped' | number {
    if (sequence === '\x1b[200~' || sequence === '\x1b[201~') this.#inPaste = sequence === '\x1b[200~';
    if (this.#inPaste) return 'typed';
    const button = mouseButton(sequence);
    if (button !== undefined) return button >= 0 && button & MOTION ? 'passive' : 'typed';
    if (sequence[1] === '[' && PASSIVE.test(sequence.slice(2))) return 'passive';
    const topic = replyTopic(sequence);
    if (topic === undefined) return 'typed';
    if (topic === PROGRAM_STATUS) return 'dropped';
    const answered = sequence.length <= MAX_REPLY ? this.#answer(topic, sequence) : undefined;
    // F3 with modifiers has the form of a position in the first row.
    return answered ?? (/^\x1b\[1?(?:;\d*)?R$/.test(sequence) ? 'typed' : 'passive');
  }

  /** Terminals answer in order, so older queries are given up. */
  #answer(topic: Topic, reply: string): number | undefined {
    let last = this.#awaited.findIndex((awaited) => awaited.topic === topic);
    if (last < 0) return undefined;
    // xterm answers for several capabilities at once, where kitty sends a reply for each.
    for (let more = topic === 'capability' ? reply.split(';').length - 1 : 0; more > 0; more--) {
      if (this.#awaited[last + 1]?.topic === topic) last++;
    }
    const name = COLOR_NAMES[topic] ?? /^color (\d+)$/.exec(topic)?.[1];
    if (name) this.#sink.color(name, stringBody(reply).replace(/.*;/s, ''));
    const settled = this.#awaited.splice(0, last + 1);
    for (const own of settled) if (own.topic === PROGRAM_STATUS) this.#sink.reply(own.sequence, PROGRAM_STATUS_REPLY);
    return settled.at(-1)?.sequence;
  }
}
