// Where keys and clicks go. What is typed goes to the terminal: the page's own keys all have a modifier.

import { dialog, notice } from './actions.js';
import { findsIn } from './parts/find.js';
import { selection } from './selection.js';
import { isPhone } from './store.js';

const selectedInput = (): HTMLElement | null => document.querySelector('.pane[aria-current] .xterm textarea');

export const focusSelected = (): void => selectedInput()?.focus({ preventScroll: true });

function handleShortcut(event: KeyboardEvent): boolean {
  const { ctrlKey, shiftKey, metaKey, altKey, key, code } = event;
  if (altKey) return false;
  if ((ctrlKey && (key === '\\' || (shiftKey && code === 'Space'))) || (metaKey && key === 'k')) {
    dialog.set(dialog.value === 'palette' ? undefined : 'palette');
  } else if (key.toLowerCase() === 'f' && ((ctrlKey && shiftKey) || metaKey) && !dialog.value) {
    findsIn.set(selection.value.session);
  } else {
    return false;
  }
  return true;
}

/** For one who has come to the side bar by the keyboard: the arrows move in it, and Escape leaves it. */
function handleSidebarKey({ key }: KeyboardEvent, target: HTMLElement): boolean {
  const buttons = [...document.querySelectorAll<HTMLElement>('aside button')];
  const step = { ArrowDown: 1, ArrowUp: -1 }[key];
  if (step) buttons[buttons.indexOf(target) + step]?.focus();
  if (key === 'Escape') focusSelected();
  return key.startsWith('Arrow') || key === 'Escape';
}

export function focusSidebar(): void {
  const first = (selector: string): HTMLElement | null => document.querySelector(`aside ${selector}`);
  (first('.row[aria-current]') ?? first('.row') ?? first('button'))?.focus();
}

function handleKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (handleShortcut(event) || (target.closest('aside') && handleSidebarKey(event, target))) {
    event.stopPropagation();
    return event.preventDefault();
  }
  if (target.closest('input, textarea, dialog') || ['Tab', 'Shift', 'Control', 'Alt', 'Meta'].includes(event.key))
    return;
  // A button that has been reached by Tab keeps the keys that press it, and the browser its own.
  if (
    (target.closest('button, summary') && ['Enter', ' '].includes(event.key)) ||
    event.metaKey ||
    /^F\d/.test(event.key)
  )
    return;
  const input = selectedInput();
  if (input) {
    focusSelected();
    if (!input.dispatchEvent(new KeyboardEvent('keydown', event))) event.preventDefault();
  } else if (event.key.length === 1 && !event.ctrlKey) {
    notice.set({ text: 'No terminal is selected, so what you type goes nowhere.' });
  }
}

/** What the first click of several has hit. */
let firstHit: Element | undefined;

/** After the first click, something else may lie under the pointer. A button acts once, except where it is meant to be repeated. */
function guardRepeatedClick(event: MouseEvent): void {
  const target = event.target as Element;
  const hit = target.closest('.keys, .find') ?? target.closest('button, .row, .screen, header, label') ?? target;
  if (event.type === 'mousedown' && event.detail <= 1) firstHit = hit;
  if (event.detail <= 1 || (hit === firstHit && !hit.matches('button, .row'))) return;
  event.stopPropagation();
  event.preventDefault();
}

export function listenToInput(): () => void {
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  addEventListener('keydown', handleKey, options);
  // A click on the page's frame leaves the focus in the terminal.
  addEventListener(
    'mousedown',
    (event) => {
      if (
        !isPhone.value &&
        (event.target as Element).closest('aside, .pane > header, .pane > footer, .banner button, .status button')
      )
        event.preventDefault();
    },
    options,
  );
  for (const type of ['mousedown', 'click', 'dblclick'] as const) addEventListener(type, guardRepeatedClick, options);
  return () => listening.abort();
}
