// The dashboard's keys. A terminal that has the focus gets every key but one.

export const KEYS = {
  Enter: 'Type in the terminal',
  z: 'Zoom in or out',
  a: 'Go to the next that wants attention',
  n: 'New session',
  x: 'Close the session',
  u: 'Undo the last close',
  r: 'Restore the session',
  R: 'Restore all that are lost',
  '[': 'Previous workspace',
  ']': 'Next workspace',
  e: 'Show or hide the events',
  '?': 'Show the keys',
};

/** Each is given the session that has the focus, if one has. */
export type KeyActions = Record<keyof typeof KEYS, (session: string | undefined) => void>;

const ARROWS: Record<string, [number, number] | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

/** As in `ptykeep attach`. */
export const isLeaveKey = (event: KeyboardEvent): boolean =>
  event.ctrlKey && !event.altKey && (event.key === '\\' || event.code === 'Backslash');

export const focusGrid = (): void => document.querySelector('main')?.focus();

/** Moves the focus to the nearest pane or row in a direction. */
function move(from: Element | null, [dx, dy]: [number, number]): void {
  if (!from) return document.querySelector<HTMLElement>('.pane:not([inert])')?.focus();
  const here = from.getBoundingClientRect();
  const distance = (element: Element): number => {
    const { left, right, top, bottom } = element.getBoundingClientRect();
    const ahead = dx
      ? dx > 0
        ? left - here.right
        : here.left - right
      : dy > 0
        ? top - here.bottom
        : here.top - bottom;
    const aside = dx ? Math.abs(top - here.top) : Math.max(0, left - here.right + 1, here.left - right + 1);
    return ahead < -1 || (dy && aside > 0) ? Infinity : ahead * 100 + aside;
  };
  const stops = [...document.querySelectorAll<HTMLElement>('[data-session]:not([inert])')];
  stops
    .filter((stop) => distance(stop) < Infinity)
    .sort((a, b) => distance(a) - distance(b))[0]
    ?.focus();
}

export function handleKey(event: KeyboardEvent, actions: KeyActions): void {
  const target = event.target as HTMLElement;
  const holder = target.closest<HTMLElement>('[data-session]');
  const arrow = ARROWS[event.key];
  if (target.closest('dialog')) return;
  if (isLeaveKey(event)) {
    if (holder) holder.focus();
    else focusGrid();
  } else if (
    target.closest('.xterm') ||
    event.metaKey ||
    ((event.ctrlKey || event.altKey) && !event.getModifierState('AltGraph'))
  ) {
    return;
  } else if (arrow && !target.closest('.events')) {
    move(holder, arrow);
  } else if (target === document.body) {
    // The focus falls here if a pane goes away under somebody's typing, and the rest of their line is no commands.
    return;
  } else if (Object.hasOwn(KEYS, event.key) && !event.repeat && !(event.key === 'Enter' && target.closest('button'))) {
    actions[event.key as keyof KeyActions](holder?.dataset.session);
  } else {
    return;
  }
  event.preventDefault();
}
