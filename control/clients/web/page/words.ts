// Sessions, events and times, in the words that the page shows.

import type { api, Session } from './protocol.js';

export interface Condition {
  /** Also the name of its colour. */
  kind: 'live' | 'working' | 'calling' | 'blocked' | 'asleep' | 'exited' | 'failed' | 'lost' | 'unverifiable';
  word: string;
  /** Why, or else the last that it has said. */
  detail: string;
}

const CAUSES: Record<string, string | undefined> = { 'host-lost': 'its host died', rebooted: 'the machine restarted' };

/** A command that the page has started is shown as it was typed. */
export const commandOf = ({ command }: Session): string =>
  command.length === 3 && command[1] === '-c' ? (command[2] ?? '') : command.join(' ');

function conditionOfEnded(session: Session): Condition {
  const { exit, lost, asleep, owner } = session;
  const status = exit?.signal ?? (typeof exit?.code === 'number' ? `code ${exit.code}` : 'status unknown');
  if (asleep) return { kind: 'asleep', word: 'asleep', detail: 'it wakes in the same conversation' };
  // An imported session has no host of ours.
  if (lost && owner.incarnation === null) return { kind: 'lost', word: 'lost', detail: 'it has stopped where it was' };
  if (lost)
    return {
      kind: 'lost',
      word: 'lost',
      detail: CAUSES[exit?.cause ?? ''] ?? `${status}, as its host or machine went down`,
    };
  const kind = exit?.code === 0 ? 'exited' : 'failed';
  return { kind, word: kind, detail: `${status}: ${commandOf(session)}` };
}

export function conditionOf(session: Session): Condition {
  const { liveness, reason, activity, attention, queued, held, foreground, last_line } = session;
  if (liveness === 'exited') return conditionOfEnded(session);
  if (liveness === 'unverifiable') return { kind: liveness, word: liveness, detail: reason ?? '' };
  const call =
    attention &&
    ([attention.title, attention.body].filter(Boolean).join(': ') || (attention.kind === 'bell' && 'rang the bell'));
  const queue = queued ? `${queued} queued${held ? `: ${held}` : ''}` : '';
  const { state, message } = activity;
  const kind =
    state === 'blocked' || state === 'error' ? 'blocked' : attention ? 'calling' : state === 'working' ? state : 'live';
  const detail =
    (state === 'blocked' && message) || call || queue || message || (session.agent ? session.title : last_line.trim());
  return { kind, word: state === 'unknown' ? (foreground ?? 'live') : state, detail };
}

export const pathOf = (path: string, home: string): string =>
  `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;

/** What the log shows in columns of their own, or not at all. */
const NOT_DETAILS = new Set([
  'seq',
  'time',
  'type',
  'session',
  'name',
  'incarnation',
  'app',
  'key',
  'reap_in_ms',
  'activity',
  'turns',
]);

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
export function detailsOf(event: api.Event): string {
  return phrases(Object.fromEntries(Object.entries(event).filter(([key]) => !NOT_DETAILS.has(key)))).join(' · ');
}

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: 'medium', hourCycle: 'h23' });
const DAY = new Intl.DateTimeFormat(undefined, { month: 'short', day: 'numeric' });

/** A time as the clock showed it. "5 minutes ago" would have to be written again and again. */
export const timeOf = (time: string): string => `${DAY.format(new Date(time))} ${CLOCK.format(new Date(time))}`;

/** Rounded down, so that it promises no time which is not there. */
export function spanOf(milliseconds: number): string {
  const minutes = Math.floor(milliseconds / 60_000);
  return minutes < 1 ? 'under a minute' : minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h`;
}
