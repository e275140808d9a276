// Sets up xterm.js. Output is not trusted: it cannot reach the clipboard or the window, and its links open only on request.

import { Unicode11Addon } from '@xterm/addon-unicode11';
import { WebLinksAddon } from '@xterm/addon-web-links';
import { Terminal, type ITheme } from '@xterm/xterm';
import { isLeaveKey } from '../keys.js';
import { FONT_FAMILY, usualFontSize } from './cells.js';

const theme: ITheme = {
  background: '#0f131a',
  foreground: '#d3dae6',
  cursor: '#6cb6ff',
  selectionBackground: '#2b4568',
  black: '#2a313d',
  red: '#f47c85',
  green: '#6fd39a',
  yellow: '#efc06e',
  blue: '#6cb6ff',
  magenta: '#c8a0f5',
  cyan: '#62d0d8',
  white: '#c3cad6',
  brightBlack: '#768196',
  brightRed: '#ff9aa1',
  brightGreen: '#93e6b6',
  brightYellow: '#f8d596',
  brightBlue: '#96ccff',
  brightMagenta: '#dcbefc',
  brightCyan: '#8ee4ea',
  brightWhite: '#f4f7fb',
};

/** A link's text can say anything, so its real address is shown while the pointer is on it. */
function linksOf(
  element: HTMLElement,
): Record<'activate' | 'hover' | 'leave', (event: MouseEvent, address: string) => void> {
  return {
    activate(event, address) {
      if ((event.ctrlKey || event.metaKey) && /^https?:\/\//i.test(address))
        open(address, '_blank', 'noopener,noreferrer');
    },
    hover: (_, address) => element.setAttribute('title', `Ctrl+click opens ${address}`),
    leave: () => element.removeAttribute('title'),
  };
}

export function openTerminal(element: HTMLElement): Terminal {
  const links = linksOf(element);
  const terminal = new Terminal({
    allowProposedApi: true,
    cursorInactiveStyle: 'outline',
    fontFamily: FONT_FAMILY,
    fontSize: usualFontSize(),
    linkHandler: links,
    scrollback: 10_000,
    theme,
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
    return !copies && !isLeaveKey(event);
  });
  terminal.open(element);
  // A terminal keeps the Tab key for its program, so Tab stops at the pane around it.
  terminal.textarea?.setAttribute('tabindex', '-1');
  // For tests, and for a look from the browser's console.
  Object.assign(element, { terminal });
  return terminal;
}
