import type { JSX } from 'preact';
import type { Event } from '../../protocol.js';
import { detailsOf, timeOf } from '../words.js';
import { Line } from './line.js';

const COLOURS: Record<string, string | undefined> = {
  started: 'live',
  restored: 'live',
  reopened: 'live',
  attention: 'calling',
  lost: 'lost',
  killed: 'failed',
  gap: 'failed',
  'not-restored': 'failed',
  'host-silent': 'unverifiable',
  'host-died': 'failed',
  'rolled-back': 'failed',
};

/** The latest events, newest first. */
export function EventLog({ events }: { events: Event[] }): JSX.Element {
  return (
    <section class="events" aria-label="Events">
      <h2>Events</h2>
      <ol tabIndex={0}>
        {events.toReversed().map((event) => (
          <li key={event.seq}>
            <time>{timeOf(event.time)}</time>
            <b class={COLOURS[event.type]}>{event.type}</b>
            <bdi class="name">{event.name}</bdi>
            <Line class="remark" text={detailsOf(event)} />
          </li>
        ))}
      </ol>
    </section>
  );
}
