// Sessions, events and times, in the words that the page shows.

import type { Event, Session } from '../protocol.js';

export interface Condition {
  /** Also the name of its colour. */
  kind: 'live' | 'exited' | 'failed' | 'lost' | 'unverifiable';
  word: string;
  reason: string;
}

const CAUSES: Record<string, string | undefined> = { 'host-lost': 'its host died', rebooted: 'the machine restarted' };

export function conditionOf({ liveness, reason, exit, lost, owner }: Session): Condition {
  if (liveness !== 'exited') return { kind: liveness, word: liveness, reason: reason ?? '' };
  const status = exit?.signal ?? (typeof exit?.code === 'number' ? `code ${exit.code}` : 'status unknown');
  // An imported session has no host of ours.
  if (lost && owner.incarnation === null) return { kind: 'lost', word: 'lost', reason: 'it has stopped where it was' };
  if (lost)
    return {
      kind: 'lost',
      word: 'lost',
      reason: CAUSES[exit?.cause ?? ''] ?? `${status}, as its host or machine went down`,
    };
  return { kind: exit?.code === 0 ? 'exited' : 'failed', word: 'exited', reason: status };
}

export const pathOf = (path: string, home: string): string =>
  `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;

/** What the log shows in columns of their own, or not at all. */
const NOT_DETAILS = new Set(['seq', 'time', 'type', 'session', 'name', 'incarnation', 'app', 'key', 'reap_in_ms']);

/** Each field that says something, as its name and its value. */
function phrases(fields: object): string[] {
  return Object.entries(fields).flatMap(([key, value]: [string, unknown]) => {
    if (value === null || value === false || value === '') return [];
    if (typeof value === 'object') return phrases(value);
    const name = key === 'reason' ? '' : key.replaceAll('_', ' ');
    return `${name} ${value === true ? '' : (value as string | number)}`.trim();
  });
}

/** Works for any type of event, since there will be more. */
export function detailsOf(event: Event): string {
  if (event.type === 'attention') return [event.title, event.body].filter(Boolean).join(': ') || 'rang the bell';
  return phrases(Object.fromEntries(Object.entries(event).filter(([key]) => !NOT_DETAILS.has(key)))).join(' · ');
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** A time as the clock showed it. "5 minutes ago" would have to be written again and again. */
export const timeOf = (time: string): string => `${DAY.format(new Date(time))} ${CLOCK.format(new Date(time))}`;

/** `4:05`, or `1:04:05`. */
export function spanOf(milliseconds: number): string {
  const seconds = Math.ceil(milliseconds / 1000);
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60].slice(seconds < 3600 ? 1 : 0);
  return parts.map((part, index) => String(part).padStart(index ? 2 : 1, '0')).join(':');
}
