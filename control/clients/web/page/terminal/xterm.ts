// Sets up xterm.js. Output is not trusted: it cannot reach the clipboard or the window, and its links open only on request.

import { Unicode11Addon } from '@xterm/addon-unicode11';
import { WebLinksAddon } from '@xterm/addon-web-links';
import { Terminal } from '@xterm/xterm';
import { chosenTheme, isPhone, prefersDark, readsAloud } from '../store.js';
import { FONT_FAMILY } from './cells.js';
import { DARK, LIGHT } from './themes.js';

/** A link's text can say anything, so its real address is shown first. */
function linksOf(
  element: HTMLElement,
): Record<'activate' | 'hover' | 'leave', (event: MouseEvent, address: string) => void> {
  return {
    activate(event, address) {
      if (!/^https?:\/\//i.test(address)) return;
      if (event.ctrlKey || event.metaKey || (isPhone.value && confirm(`Open ${address}?`)))
        open(address, '_blank', 'noopener,noreferrer');
    },
    hover: (_, address) => element.setAttribute('title', `Ctrl+click opens ${address}`),
    leave: () => element.removeAttribute('title'),
  };
}

function applySettings(terminal: Terminal): void {
  const isDark = chosenTheme.value === 'system' ? prefersDark.value : chosenTheme.value === 'dark';
  // Most programs choose their colours for a dark background.
  terminal.options = {
    theme: isDark ? DARK : LIGHT,
    minimumContrastRatio: isDark ? 1 : 4.5,
    screenReaderMode: readsAloud.value,
  };
  // A tap must not bring up a phone's keyboard: that is for the message box.
  terminal.textarea?.setAttribute('inputmode', isPhone.value ? 'none' : 'text');
}

/** Gives the terminal, and the function that ends it. */
export function openTerminal(element: HTMLElement): [Terminal, () => void] {
  const links = linksOf(element);
  const terminal = new Terminal({
    allowProposedApi: true,
    cursorInactiveStyle: 'outline',
    fontFamily: FONT_FAMILY,
    linkHandler: links,
    macOptionClickForcesSelection: true,
    // As control's screen does. Otherwise a narrower pane cuts off the line that is being asked or typed.
    reflowCursorLine: true,
    scrollback: 10_000,
  });
  terminal.loadAddon(new Unicode11Addon());
  terminal.unicode.activeVersion = '11';
  terminal.loadAddon(new WebLinksAddon(links.activate, links));
  terminal.attachCustomKeyEventHandler((event) => {
    const copies = event.ctrlKey && event.shiftKey && event.code === 'KeyC';
    if (copies && event.type === 'keydown') {
      event.preventDefault();
      if (terminal.hasSelection()) void navigator.clipboard.writeText(terminal.getSelection());
    }
    return !copies;
  });
  terminal.open(element);
  applySettings(terminal);
  const subscriptions = [chosenTheme, prefersDark, readsAloud, isPhone].map((store) =>
    store.subscribe(() => applySettings(terminal)),
  );
  // For tests, and for a look from the browser's console.
  Object.assign(element, { terminal });
  const close = (): void => {
    subscriptions.forEach((unsubscribe) => unsubscribe());
    terminal.dispose();
  };
  return [terminal, close];
}
