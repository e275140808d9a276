// The event log as a subscription.

import type { Event, Events } from './api.js';
import type { Control } from './control.js';
import { hasCode } from './error.js';
import { Request } from './rpc.js';

/** Which events to follow. */
export interface EventOptions {
  /** The `seq` of the last event that is known. Without it, the first batch is empty and has `relist`. */
  since?: number;
  /** Only those that concern this app. */
  app?: string;
  /** Only those of the session with this id, or of each that has had this name, and of the daemons while it ran. */
  session?: string;
  /** Only those of these types. One that control does not have is an error. */
  types?: string[];
  /** With `false`, a control that was stopped on purpose or has never run is waited for, and not started. */
  start?: boolean;
  /** Ends the subscription. */
  signal?: AbortSignal;
}

/** What has happened since the batch before. */
export interface EventBatch {
  /** At most 1,000, oldest first. */
  events: Event[];
  /** Events are missing before these, so take a fresh listing. */
  relist: boolean;
  /** The `since` with which to go on. */
  seq: number;
}

/** Asks for a batch only when the one before has been dealt with, so a slow reader costs nothing. */
export async function* follow(control: Control, options: EventOptions): AsyncGenerator<EventBatch, void> {
  const { app, session, types, signal } = options;
  let since: number = options.since ?? Number.MAX_SAFE_INTEGER;
  let start: boolean = options.start ?? true;
  // Only a request that does not wait can show that the log is behind `since`, as it is after a store was recovered.
  let wait = false;
  for (;;) {
    try {
      const request: Request<'events.list'> = new Request('events.list', { since, app, session, types, wait });
      const { events, next, gap }: Events = await control.send(request, { signal, start, timeoutMs: Infinity }, !wait);
      const relist = gap || next < since;
      [since, wait, start] = [next, true, false];
      if (relist || events.length > 0) {
        yield { events, relist, seq: next };
        wait = false;
      }
    } catch (error) {
      if (signal?.aborted || control.closed) return;
      if (!hasCode(error, 'outcome-unknown')) throw error;
      wait = false;
    }
  }
}
