// Who needs the user. Control knows that, so all tabs and the command line agree.

import { useEffect, useRef } from 'preact/hooks';
import { notice } from './actions.js';
import type { Session } from './protocol.js';
import { Store } from './store.js';
import { conditionOf } from './words.js';

const isBlocked = (session: Session): boolean => session.activity.state === 'blocked';

export const needsUser = (session: Session): boolean => !session.closed && (!!session.attention || isBlocked(session));

/** Those that are blocked come first, and then those that have waited longest. */
export function callersAmong(sessions: Session[]): Session[] {
  const rank = (session: Session): string =>
    `${isBlocked(session) ? 0 : 1} ${session.attention?.time ?? session.activity.since}`;
  return sessions.filter(needsUser).sort((one, other) => rank(one).localeCompare(rank(other)));
}

const permission = (): NotificationPermission => ('Notification' in window ? Notification.permission : 'denied');

export const mayNotify = new Store(permission());

export function askToNotify(): void {
  const tell = (): void => {
    mayNotify.set(permission());
    if (permission() === 'granted')
      notice.set({ text: 'You will be notified while this tab is open and you are elsewhere.' });
    else
      notice.set({
        text: 'The browser allows this page no notifications. See its settings for the site.',
        isError: true,
      });
  };
  if ('Notification' in window) void Notification.requestPermission().then(tell);
  else tell();
}

function notify(session: Session, visit: (session: Session) => void): void {
  const { word, detail } = conditionOf(session);
  try {
    // With one tag, several tabs make one notification.
    const shown = new Notification(`${session.name}: ${word}`, {
      body: detail,
      tag: session.id + session.attention?.time,
    });
    shown.onclick = () => {
      focus();
      visit(session);
      shown.close();
    };
  } catch {
    // A phone's browser notifies only for a service worker.
  }
}

/** Keeps the count in the tab's title, and notifies of each new call while the user is elsewhere. */
export function useAttention(callers: Session[], visit: (session: Session) => void): void {
  const known = useRef<Set<string>>(undefined);
  const keyOf = ({ id, attention }: Session): string => id + attention?.time;
  useEffect(
    () => void (document.title = callers.length > 0 ? `(${callers.length}) ptykeep` : 'ptykeep'),
    [callers.length],
  );
  useEffect(() => {
    const fresh = callers.filter((session) => session.attention && known.current?.has(keyOf(session)) === false);
    if (permission() === 'granted' && !document.hasFocus()) fresh.forEach((session) => notify(session, visit));
    known.current = new Set(callers.map(keyOf));
  });
}

/** A call that came while its session was in front is cleared when the user moves on. Until then they may be away from the desk. */
export function useWitness(current: Session | undefined, attend: (session: Session) => void): void {
  const last = useRef<{ session?: Session; isWitnessed?: boolean }>({});
  useEffect(() => {
    const { session, isWitnessed } = last.current;
    const isSame = session?.id === current?.id;
    if (session && isWitnessed && !isSame) attend(session);
    const isNewCall = session?.attention?.time !== current?.attention?.time;
    last.current = { session: current, isWitnessed: isSame && (isNewCall ? !document.hidden : isWitnessed) };
  });
}
