import type { Overview, Session } from '../protocol.js';

/** The closed sessions that an undo can bring back, the last closed first. */
export function undoableOf({ sessions, events }: Overview): Session[] {
  const last = (type: string, { id }: Session): number =>
    events.findLastIndex((event) => event.type === type && event.session === id);
  // One that has exited may have been closed only to free its name, and the log tells.
  const canReturn = (session: Session): boolean =>
    !session.killed && (session.liveness !== 'exited' || last('closed', session) >= 0);
  return sessions
    .filter((session) => session.closed && canReturn(session))
    .sort((a, b) => last('closed', b) - last('closed', a));
}
