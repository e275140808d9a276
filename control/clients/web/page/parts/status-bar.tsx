// What is away, what an action has come to, and the daemons. Its words lie over the page, so they never move a terminal.

import type { JSX } from 'preact';
import { useEffect } from 'preact/hooks';
import { dialog, notice, type Actions } from '../actions.js';
import type { LinkState } from '../link.js';
import type { Status } from '../protocol.js';
import { useStore } from '../store.js';
import { Advice, IconButton } from './bits.js';

const NOTICE_MS = 10_000;

export interface Outage {
  what: string;
  advice: string;
  /** Whether the states that the page shows may be out of date. */
  isStale: boolean;
}

export function outageOf(phase: LinkState['phase'], { control, hosts }: Status): Outage | undefined {
  const outage = (what: string, advice: string, isStale: boolean = true): Outage => ({ what, advice, isStale });
  if (phase === 'silent')
    return outage(
      'The dashboard’s server does not answer.',
      'Your sessions go on. Check the network, or end the server and run `ptykeep dashboard`.',
    );
  if (phase !== 'open')
    return outage(
      'The dashboard’s server is away.',
      'Your sessions go on. Run `ptykeep dashboard`, and this page comes back by itself.',
    );
  if (!control)
    return outage(
      'Control is stopped.',
      'Open terminals go on. `ptykeep control start` brings it back, and so does any action here.',
    );
  if (!control.answering)
    return outage('Control does not answer.', 'Open terminals go on. If this lasts, run `ptykeep control restart`.');
  if (hosts.some(({ answering }) => !answering))
    return outage(
      'A host does not answer.',
      'What you type in its terminals waits for it. `ptykeep doctor` says what to do.',
      false,
    );
  return undefined;
}

export function StatusBar({
  status,
  outage,
  actions,
}: {
  status: Status;
  outage: Outage | undefined;
  actions: Actions;
}): JSX.Element {
  const said = useStore(notice);
  useEffect(() => {
    const timer = said && !said.isError ? setTimeout(() => notice.set(undefined), NOTICE_MS) : undefined;
    return () => clearTimeout(timer);
  }, [said]);
  const [kind, word] = outage
    ? ['failed', 'Not verified']
    : status.protected
      ? ['working', 'Protected']
      : ['calling', 'Not protected'];
  const daemons = [
    `control ${status.control?.version} (pid ${status.control?.pid})`,
    ...status.hosts.map(({ version, pid }) => `host ${version} (pid ${pid})`),
  ];
  const explain = (): void =>
    notice.set({ text: [...status.warnings, ...daemons].join('\n'), isError: status.warnings.length > 0 });
  return (
    <footer class="status">
      <div class="messages" role="status">
        {outage && (
          <p class="message error">
            <span>
              <b>{outage.what}</b> <Advice text={outage.advice} />
            </span>
          </p>
        )}
        {said && (
          <p class={said.isError ? 'message error' : 'message'}>
            <bdi>{said.text}</bdi>
            {said.undoes && (
              <button class="button" onClick={() => actions.undo(said.undoes)}>
                Undo
              </button>
            )}
            <IconButton icon="close" label="Dismiss" onClick={() => notice.set(undefined)} />
          </p>
        )}
      </div>
      <div class="bar">
        <button
          class="health"
          title="Whether any two of ptykeep’s processes may die now"
          disabled={outage?.isStale}
          onClick={explain}
        >
          <i class={`dot ${kind}`} />
          {word}
          {status.warnings.length > 0 && <span class="count">{status.warnings.length}</span>}
        </button>
        <button onClick={() => dialog.set('events')}>Events</button>
        <button onClick={() => dialog.set('help')}>Keys</button>
      </div>
    </footer>
  );
}
