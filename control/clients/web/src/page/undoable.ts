import type { Overview, Session } from '../protocol.js';

/** The closed sessions that an undo can bring back, the last closed first. */
export function undoableOf({ sessions, events }: Overview): Session[] {
  const last = (type: string, { id }: Session): number =>
    events.findLastIndex((event) => event.type === type && event.session === id);
  // A killed session is closed too, and only the log tells it from one that ended by itself.
  const canReturn = (session: Session): boolean =>
    last('killed', session) < 0 && (session.liveness !== 'exited' || last('closed', session) >= 0);
  return sessions
    .filter((session) => session.closed && canReturn(session))
    .sort((a, b) => last('closed', b) - last('closed', a));
}
