// The small dialogs: the events, a new name, and the help.

import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { dialog } from '../actions.js';
import { change, look } from '../calls.js';
import type { Link, Overview } from '../link.js';
import type { api, Session } from '../protocol.js';
import { detailsOf, timeOf } from '../words.js';
import { Dialog, Line } from './bits.js';

const EVENTS_SHOWN = 200;
const KEYS: [keys: string[], does: string][] = [
  [
    ['Ctrl \\', 'Ctrl Shift Space', '⌘ K'],
    'Any session, and the page’s commands. Enter alone goes to the first that needs you.',
  ],
  [['Ctrl Shift F', '⌘ F'], 'Find in the scrollback.'],
  [['Ctrl Shift C', '⌘ C'], 'Copy. If a program takes the mouse, select with Shift, or on a Mac with Option.'],
  [['Ctrl Shift V', '⌘ V'], 'Paste.'],
  [['↑ ↓', 'Esc'], 'After the command “Go to the side bar”: move in it, and leave it.'],
  [['Ctrl click', '⌘ click'], 'Open a link.'],
];

async function latestEvents(link: Link): Promise<api.Event[]> {
  const { next } = await look(link, 'events.list', { since: Number.MAX_SAFE_INTEGER });
  return (await look(link, 'events.list', { since: Math.max(0, next - EVENTS_SHOWN) })).events.reverse();
}

export function EventsDialog({ link, overview }: { link: Link; overview: Overview }): JSX.Element {
  const [events, setEvents] = useState<api.Event[] | Error>([]);
  useEffect(() => void latestEvents(link).then(setEvents, setEvents), [overview]);
  return (
    <Dialog title="Events" class="events">
      {events instanceof Error ? (
        <p class="error">{events.message}</p>
      ) : (
        <ol tabIndex={0} aria-label="The latest first">
          {events.map((event) => (
            <li key={event.seq}>
              <time>{timeOf(event.time)}</time>
              <b>{event.type}</b>
              <Line class="name" text={event.name ?? ''} />
              <Line class="detail" text={detailsOf(event)} />
            </li>
          ))}
        </ol>
      )}
    </Dialog>
  );
}

export function RenameDialog({ link, session }: { link: Link; session: Session }): JSX.Element {
  const [error, setError] = useState<Error>();
  const submit = (event: SubmitEvent): void => {
    event.preventDefault();
    const name = (new FormData(event.target as HTMLFormElement).get('name') as string).trim();
    change(link, 'session.rename', { session: session.id, name }).then(() => dialog.set(undefined), setError);
  };
  return (
    <Dialog title="Rename">
      <form class="new" onSubmit={submit}>
        <label>
          Name
          <input
            name="name"
            data-first
            defaultValue={session.name}
            onFocus={({ currentTarget }) => currentTarget.select()}
            autocapitalize="off"
            autocomplete="off"
          />
        </label>
        {error && (
          <p class="error" role="alert">
            {error.message}
          </p>
        )}
        <button class="button primary">Rename</button>
      </form>
    </Dialog>
  );
}

export function HelpDialog(): JSX.Element {
  return (
    <Dialog title="Keys" class="help">
      <p>All other keys go to the selected terminal.</p>
      <dl>
        {KEYS.map(([keys, does]) => (
          <div key={does}>
            <dt>
              {keys.map((key) => (
                <kbd key={key}>{key}</kbd>
              ))}
            </dt>
            <dd>{does}</dd>
          </div>
        ))}
      </dl>
    </Dialog>
  );
}
