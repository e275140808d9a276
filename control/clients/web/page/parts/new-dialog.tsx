// Starting a shell, an agent or a command. After a failure the dialog stays, with all that was typed.

import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { dialog, notice } from '../actions.js';
import { change, look } from '../calls.js';
import type { Link } from '../link.js';
import type { Session, Surroundings } from '../protocol.js';
import { show, workspaceOf } from '../selection.js';
import { errand } from '../terminal/screen.js';
import { pathOf } from '../words.js';
import { Dialog } from './bits.js';

/** A shell says within this time that it cannot find or run a program, and ends with one of these. */
const FAILURE_MS = 500;
const NOT_RUN = [126, 127];

interface Props {
  link: Link;
  sessions: Session[];
  current: Session | undefined;
  workspace: string | undefined;
  surroundings: Surroundings;
}

type Fields = Record<'agent' | 'line' | 'cwd' | 'name' | 'workspace', string>;

function nameFor(line: string, sessions: Session[]): string | undefined {
  const base = /^(?:\S*\/)?([\w.-]{1,40})(?:\s|$)/.exec(line)?.[1];
  if (!base) return undefined;
  let name = base;
  for (let number = 2; sessions.some((session) => session.name === name); number++) name = `${base}-${number}`;
  return name;
}

function requestOf(
  { agent, line, cwd, name, workspace }: Fields,
  { sessions, surroundings: { home, shell } }: Props,
): object {
  const program = agent ? { agent, prompt: line || undefined } : { command: line ? [shell, '-c', line] : [] };
  return {
    ...program,
    name: name || nameFor(agent || line, sessions),
    cwd: cwd.startsWith('/') ? cwd : `${home}/${cwd.replace(/^~(\/|$)/, '')}`.replace(/(?<=.)\/$/, ''),
    workspace: workspace || undefined,
  };
}

async function start(fields: Fields, props: Props, cancel: AbortSignal): Promise<Session> {
  const { link, sessions } = props;
  if (sessions.some(({ name, liveness }) => name === fields.name && liveness !== 'exited'))
    throw new Error(`There is already a session ${fields.name}. Choose another name.`);
  const started = await change(link, 'session.new', requestOf(fields, props), cancel);
  const session = started.id;
  // Only one that runs may take another's place in a full grid.
  const tile = (): Promise<Session> => change(link, 'session.focus', { session }).catch(() => started);
  if (fields.agent || !fields.line) return tile();
  const waited = await look(link, 'session.wait', { session, until: 'exit', timeout_ms: FAILURE_MS }).catch(
    () => undefined,
  );
  if (!NOT_RUN.includes(waited?.session.exit?.code ?? 0)) return tile();
  const { text } = await look(link, 'session.read', { session, join: true, tail: 5 });
  await change(link, 'session.close', { session });
  throw new Error(text.trim() || 'The shell could not run that.');
}

export function NewDialog(props: Props): JSX.Element {
  const { sessions, current, workspace, surroundings } = props;
  const [cancel] = useState(() => new AbortController());
  const [agent, setAgent] = useState('');
  const [error, setError] = useState<string>();
  const [isBusy, setBusy] = useState(false);
  const [first] = useState({ cwd: pathOf(current?.cwd ?? surroundings.cwd, surroundings.home), workspace });
  useEffect(() => () => cancel.abort(), []);
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    if (isBusy) return;
    const given = [...new FormData(event.target as HTMLFormElement)].map(([name, value]) => [
      name,
      (value as string).trim(),
    ]);
    setBusy(true);
    setError(undefined);
    const succeed = (session: Session): void => {
      notice.set({ text: `Started ${session.name}.` });
      if (cancel.signal.aborted) return;
      dialog.set(undefined);
      show(session);
      errand.set({ session: session.id, run: (screen) => screen.drive() });
    };
    const fail = ({ name, message }: Error): void => {
      if (cancel.signal.aborted && name !== 'AbortError') notice.set({ text: message, isError: true });
      setError(message);
      setBusy(false);
    };
    start(Object.fromEntries(given) as Fields, props, cancel.signal).then(succeed, fail);
  };
  const field = (
    name: keyof Fields,
    label: string,
    placeholder: string,
    initial?: string,
    known: string[] = [],
  ): JSX.Element => (
    <label>
      {label}
      <input
        name={name}
        placeholder={placeholder}
        defaultValue={initial}
        list={`known-${name}`}
        data-first={name === 'line' || undefined}
        autocapitalize="off"
        autocomplete="off"
        spellcheck={false}
      />
      <datalist id={`known-${name}`}>
        {[...new Set(known)].map((value) => (
          <option key={value} value={value} />
        ))}
      </datalist>
    </label>
  );
  return (
    <Dialog title="New session">
      <form class="new" onSubmit={submit}>
        <div class="choices" role="radiogroup" aria-label="What to run" hidden={surroundings.agents.length === 0}>
          {['', ...surroundings.agents].map((kind) => (
            <label key={kind}>
              <input type="radio" name="agent" value={kind} checked={kind === agent} onChange={() => setAgent(kind)} />
              {kind || 'Shell or command'}
            </label>
          ))}
        </div>
        {agent ? field('line', 'First message', 'None') : field('line', 'Command', 'Your shell')}
        {field(
          'cwd',
          'Directory',
          '~',
          first.cwd,
          sessions.map(({ cwd }) => pathOf(cwd, surroundings.home)),
        )}
        <div class="pair">
          {field('name', 'Name', 'After its program')}
          {field('workspace', 'Workspace', 'default', first.workspace, sessions.map(workspaceOf))}
        </div>
        {error && (
          <p class="error" role="alert">
            {error}
          </p>
        )}
        <button class="button primary">{isBusy ? 'Starting…' : 'Start'}</button>
      </form>
    </Dialog>
  );
}
