// Which sessions want their user. Control logs each call; whether somebody has attended to it is for an app to know.

import type { api } from 'ptykeep';

/** These make an earlier call pointless. */
const ENDS_A_CALL = new Set(['closed', 'deleted', 'started', 'restored']);
/** A program prints its question along with its call. */
const SAME_BREATH_MS = 2000;

export class Attention {
  private readonly calls = new Map<string, api.Event>();
  private readonly since = Date.now();

  handle(event: api.Event): void {
    if (!event.session) return;
    const earlier = this.calls.get(event.session);
    // A bell that comes with a notification adds nothing to it.
    const isEcho =
      event.kind === 'bell' &&
      earlier?.kind === 'notification' &&
      Date.parse(event.time) - Date.parse(earlier.time) < SAME_BREATH_MS;
    if (event.type === 'attention' && !isEcho) this.calls.set(event.session, event);
    if (ENDS_A_CALL.has(event.type)) this.clear(event.session);
  }

  /** Says whether there was a call. */
  clear(session: string): boolean {
    return this.calls.delete(session);
  }

  /** A call from before the dashboard started counts only if its program has printed nothing since. */
  among(sessions: api.Session[]): Record<string, api.Event> {
    const open = sessions.flatMap(({ id, last_output_at }): [string, api.Event][] => {
      const call = this.calls.get(id);
      if (!call) return [];
      const time = Date.parse(call.time);
      return time < this.since && Date.parse(last_output_at ?? call.time) > time + SAME_BREATH_MS ? [] : [[id, call]];
    });
    return Object.fromEntries(open);
  }
}
