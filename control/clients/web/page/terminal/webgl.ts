// Shares out WebGL. A browser allows about 16 contexts, and takes the oldest away when there are more.

import { WebglAddon } from '@xterm/addon-webgl';
import type { Terminal } from '@xterm/xterm';

/** Without a graphics card the browser draws WebGL in software, many times more slowly than it does the DOM. */
function hasGraphicsCard(): boolean {
  const context = document.createElement('canvas').getContext('webgl2');
  const about = context?.getExtension('WEBGL_debug_renderer_info');
  const renderer = String(context?.getParameter(about?.UNMASKED_RENDERER_WEBGL ?? context.RENDERER));
  context?.getExtension('WEBGL_lose_context')?.loseContext();
  return context !== null && !/swiftshader|llvmpipe|softpipe|software|basic render/i.test(renderer);
}

const BUDGET = hasGraphicsCard() ? 8 : 0;

/** The terminals that are visible, with their sessions. */
const visible = new Map<Terminal, string>();
/** Those that have WebGL, and how each gives it back. */
const holders = new Map<Terminal, () => void>();
/** Sessions that stay on the DOM: asking again for a context that was lost tends to lose another. */
const barred = new Set<string>();

function lend(terminal: Terminal, session: string): void {
  const addon = new WebglAddon();
  try {
    terminal.loadAddon(addon);
  } catch {
    barred.add(session);
    return addon.dispose();
  }
  const canvases = [...(terminal.element?.querySelectorAll('canvas') ?? [])];
  const context = canvases.map((canvas) => canvas.getContext('webgl2')).find((found) => found !== null);
  // The addon's own event comes three seconds later, for which the pane would be blank.
  const onLoss = (): void => {
    barred.add(session);
    share();
  };
  context?.canvas.addEventListener('webglcontextlost', onLoss);
  holders.set(terminal, () => {
    context?.canvas.removeEventListener('webglcontextlost', onLoss);
    addon.dispose();
    // Otherwise it would count against the browser's limit until it is collected.
    context?.getExtension('WEBGL_lose_context')?.loseContext();
  });
}

function takeBack(terminal: Terminal): void {
  holders.get(terminal)?.();
  holders.delete(terminal);
}

function share(): void {
  for (const [terminal, session] of visible) if (barred.has(session)) takeBack(terminal);
  const inPage = [...document.querySelectorAll('.xterm')];
  const place = ({ element }: Terminal): number => inPage.indexOf(element as Element);
  for (const [terminal, session] of [...visible].sort(([one], [other]) => place(one) - place(other))) {
    if (holders.size < BUDGET && !holders.has(terminal) && !barred.has(session)) lend(terminal, session);
  }
}

/** Gives a terminal WebGL as soon as there is some to spare, until the function that is returned is called. */
export function offerWebgl(terminal: Terminal, session: string): () => void {
  visible.set(terminal, session);
  // Many panes come and go in one step, and only those that are left should get a context.
  setTimeout(share);
  return () => {
    visible.delete(terminal);
    takeBack(terminal);
    setTimeout(share);
  };
}
