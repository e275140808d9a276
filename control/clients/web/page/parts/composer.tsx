// A phone's way to answer: a message, which control never types into an agent's dialog, and the keys for such a dialog. Neither
// attaches, so the session keeps its size and its driver.

import type { JSX } from 'preact';
import type { Actions } from '../actions.js';
import { change } from '../calls.js';
import type { Session } from '../protocol.js';
import { Store, useStore } from '../store.js';

const KEYS: [key: string, face: string, label: string][] = [
  ['Escape', 'Esc', 'Esc'],
  ['Tab', 'Tab', 'Tab'],
  ['Left', '←', 'Left'],
  ['Up', '↑', 'Up'],
  ['Down', '↓', 'Down'],
  ['Right', '→', 'Right'],
  ['C-c', '^C', 'Ctrl-C'],
  ['Enter', 'Enter', 'Enter'],
];

interface Draft {
  text: string;
  /** The text is typed at once and without Enter, as the answer to a dialog is. */
  isRaw?: boolean;
  isSending?: boolean;
  said?: { text: string; isError?: boolean };
  /** Whether the last that was sent has arrived. */
  last?: Promise<boolean>;
}

/** By session. They outlast the box, so that one who comes back learns what has become of a message. */
const drafts = new Store<Record<string, Draft>>({});

const draftOf = (id: string): Draft => drafts.value[id] ?? { text: '' };
const edit = (id: string, edited: Partial<Draft>): void =>
  drafts.set({ ...drafts.value, [id]: { ...draftOf(id), ...edited } });

/** In order. What was pressed behind something that has failed is dropped: an Enter must not follow a lost arrow. */
function send(session: Session, input: object, actions: Actions): Promise<boolean> {
  const { id } = session;
  const attempt = async (): Promise<boolean> => {
    actions.attend(session);
    const { queued } = await change(actions.link, 'session.send', { session: id, ...input });
    edit(id, { said: queued ? { text: 'Queued: it is sent when the agent is ready.' } : undefined });
    return true;
  };
  const fail = (error: Error): boolean => {
    edit(id, { said: { text: error.message, isError: true }, last: undefined });
    return false;
  };
  const last = (draftOf(id).last ?? Promise.resolve(true)).then((mayGoOn) => mayGoOn && attempt().catch(fail));
  edit(id, { last });
  return last;
}

function hintFor(session: Session, isRaw: boolean | undefined): string {
  if (isRaw) return 'Typed at once, without Enter';
  if (session.activity.state === 'blocked') return 'First answer: use the keys, or abc';
  return session.agent ? 'Message' : 'A line to type';
}

export function Composer({ session, actions }: { session: Session; actions: Actions }): JSX.Element {
  const { id } = session;
  const { text, isRaw, isSending, said } = useStore(drafts)[id] ?? draftOf(id);
  const isProse = !!session.agent && !isRaw;
  const canSend = !isSending && (isRaw ? text : text.trim()) !== '';
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    if (!canSend) return;
    edit(id, { isSending: true });
    const input = isRaw ? { text: text.replaceAll('\n', ' '), now: true } : { text, keys: ['Enter'] };
    if (await send(session, input, actions)) edit(id, { text: '', isRaw: isRaw && !session.agent });
    edit(id, { isSending: false });
  };
  return (
    <div class="composer">
      <p role="status" class={said?.isError ? 'failed' : undefined}>
        {isSending ? 'Sending…' : said?.text}
      </p>
      <div class="keys" role="group" aria-label="Keys" onMouseDown={(event) => event.preventDefault()}>
        <button aria-label="abc: type without Enter" aria-pressed={!!isRaw} onClick={() => edit(id, { isRaw: !isRaw })}>
          abc
        </button>
        {KEYS.map(([key, face, label]) => (
          <button key={key} aria-label={label} onClick={() => void send(session, { keys: [key] }, actions)}>
            {face}
          </button>
        ))}
      </div>
      <form onSubmit={(event) => void submit(event)}>
        <textarea
          rows={1}
          aria-label="Message"
          placeholder={hintFor(session, isRaw)}
          autocapitalize={isProse ? 'sentences' : 'off'}
          autocorrect={isProse ? 'on' : 'off'}
          spellcheck={isProse}
          enterkeyhint={isProse ? 'enter' : 'send'}
          readOnly={isSending}
          value={text}
          onInput={({ currentTarget }) => edit(id, { text: currentTarget.value })}
          onKeyDown={(event) =>
            event.key === 'Enter' && !isProse && !event.shiftKey && !event.isComposing && void submit(event)
          }
        />
        <button class="button primary" disabled={!canSend}>
          {isRaw ? 'Type' : 'Send'}
        </button>
      </form>
    </div>
  );
}
