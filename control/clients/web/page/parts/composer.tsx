// A phone's way to answer: a message, which control never types into an agent's dialog, and the keys for such a dialog. Neither
// attaches, so the session keeps its size and its driver.

import type { JSX } from 'preact';
import { useRef, useState } from 'preact/hooks';
import type { Actions } from '../actions.js';
import { change } from '../calls.js';
import type { Session } from '../protocol.js';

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

/** By session, what has been written and not sent. */
const drafts = new Map<string, string>();

export function Composer({ session, actions }: { session: Session; actions: Actions }): JSX.Element {
  const { id } = session;
  const [text, setText] = useState(drafts.get(id) ?? '');
  const [said, say] = useState<{ text: string; isError?: boolean }>();
  const [isSending, setSending] = useState(false);
  const last = useRef(Promise.resolve(true));
  const write = (draft: string): void => {
    drafts.set(id, draft);
    setText(draft);
  };
  /** In order. What was pressed behind something that has failed is dropped: an Enter must not follow a lost arrow. */
  const send = (input: object): Promise<boolean> => {
    const attempt = async (): Promise<boolean> => {
      actions.attend(session);
      const { queued } = await change(actions.link, 'session.send', { session: id, ...input });
      say(queued ? { text: 'Queued: it is sent when the agent is ready.' } : undefined);
      return true;
    };
    const fail = (error: Error): boolean => {
      say({ text: error.message, isError: true });
      last.current = Promise.resolve(true);
      return false;
    };
    return (last.current = last.current.then((mayGoOn) => mayGoOn && attempt().catch(fail)));
  };
  const submit = async (event: Event): Promise<void> => {
    event.preventDefault();
    setSending(true);
    if (await send({ text, keys: ['Enter'] })) write('');
    setSending(false);
  };
  const isBlocked = session.activity.state === 'blocked';
  return (
    <div class="composer">
      <p role="status" class={said?.isError ? 'failed' : undefined}>
        {said?.text}
      </p>
      <div class="keys" role="group" aria-label="Keys">
        {KEYS.map(([key, face, label]) => (
          <button
            key={key}
            aria-label={label}
            onMouseDown={(event) => event.preventDefault()}
            onClick={() => void send({ keys: [key] })}
          >
            {face}
          </button>
        ))}
      </div>
      <form onSubmit={(event) => void submit(event)}>
        <textarea
          rows={1}
          aria-label="Message"
          placeholder={isBlocked ? 'First answer with the keys above' : session.agent ? 'Message' : 'A line to type'}
          autocapitalize={session.agent ? 'sentences' : 'off'}
          autocorrect={session.agent ? 'on' : 'off'}
          spellcheck={!!session.agent}
          readOnly={isSending}
          value={text}
          onInput={({ currentTarget }) => write(currentTarget.value)}
        />
        <button class="button primary" disabled={isSending || !text.trim()}>
          Send
        </button>
      </form>
    </div>
  );
}
