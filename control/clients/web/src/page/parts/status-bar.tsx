// The bottom line: the daemons, the outcome of the last command, and where the keys go.

import type { JSX } from 'preact';
import type { Outcome, Status } from '../../protocol.js';
import { Line } from './line.js';

function Daemon({ role, daemon }: { role: string; daemon: NonNullable<Status['control']> }): JSX.Element {
  return (
    <span class="daemon" title={`pid ${daemon.pid ?? 'unknown'}`}>
      <i class={`dot ${daemon.answering ? 'live' : 'unverifiable'}`} />
      {role} <b>{daemon.version}</b> {!daemon.answering && 'does not answer'}
    </span>
  );
}

export function StatusBar({
  status,
  online,
  outcome,
}: {
  status: Status | null;
  online: boolean;
  outcome: Outcome | undefined;
}): JSX.Element {
  const absence = !online
    ? 'The dashboard’s server is away. Your sessions go on; reconnecting…'
    : !status && 'Control is away. Open terminals work, and the rest is as last heard.';
  const warnings = status?.warnings.join(' · ');
  return (
    <footer class="status-bar">
      {absence ? (
        <span class="daemon unverifiable" role="alert">
          <i class="dot unverifiable" /> {absence}
        </span>
      ) : (
        <>
          {status?.control && <Daemon role="control" daemon={status.control} />}
          {status?.hosts.map((host) => (
            <Daemon key={host.incarnation} role="host" daemon={host} />
          ))}
          <span class={status?.protected ? undefined : 'unverifiable'}>
            {status?.protected ? 'protected' : 'not protected'} against a host crash
          </span>
        </>
      )}
      <Line role="status" class={outcome?.ok ? 'remark done' : 'remark failed'} text={outcome?.text ?? warnings} />
      <span class="while-typing">
        <kbd>Ctrl</kbd> <kbd>\</kbd> leaves the terminal
      </span>
      <span class="while-moving">
        <kbd>arrows</kbd> move <kbd>Enter</kbd> type
      </span>
    </footer>
  );
}
