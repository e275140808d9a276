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

function handleKey(event: KeyboardEvent): void {
  const target = event.target as HTMLElement;
  if (handleShortcut(event)) {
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

export function listenToInput(): () => void {
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  const buttonOf = (event: Event): Element | null => (event.target as Element).closest('button');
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
  // After the first click of two, another button may have moved under the pointer.
  addEventListener(
    'click',
    (event) => event.detail > 1 && buttonOf(event)?.closest('.keys') === null && event.stopPropagation(),
    options,
  );
  return () => listening.abort();
}
