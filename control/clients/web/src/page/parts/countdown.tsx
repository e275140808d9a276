import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Session } from '../../protocol.js';
import { spanOf } from '../words.js';

/** Counts down to control's deadline. It only shows it: nothing happens here when the time is up. */
export function Countdown({ session, until }: { session: Session; until: number }): JSX.Element {
  const [, tick] = useState(0);
  const left = until - Date.now();
  useEffect(() => {
    const timer = left > 0 ? setTimeout(() => tick(Date.now()), (left % 1000) + 1) : undefined;
    return () => clearTimeout(timer);
  });
  if (left <= 0) return <>{session.reap_in_ms === 0 ? session.retention : 'its time is up'}</>;
  // A close ends only a program that one of our hosts runs, and not an imported one.
  const ends = session.liveness !== 'exited' && session.owner.kind === 'host';
  return (
    <>
      {ends ? 'ends' : 'deleted'} in <time role="timer">{spanOf(left)}</time>
    </>
  );
}
