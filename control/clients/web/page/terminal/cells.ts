// The size of a terminal's font, and how many cells fit into a pane. The font is measured here, and not through xterm.js,
// whose two renderers round differently: a change of renderer must not change rows or columns.

import type { Size } from '../protocol.js';

export const FONT_FAMILY = '"JetBrains Mono", ui-monospace, monospace';
/** The font's advance, as a part of its size. */
const ADVANCE = 0.6;
/** In CSS pixels. The usual size makes a cell 8 wide. What does not fit at the least is scrolled to. */
const FONT_SIZE = { usual: 13.35, least: 10.02 };
/** Programs expect this many columns, so a pane uses a smaller font before it has fewer. */
export const WANTED_COLUMNS = 80;

export interface Box {
  width: number;
  height: number;
}

const ruler = new OffscreenCanvas(1, 1).getContext('2d') as OffscreenCanvasRenderingContext2D;

/** xterm.js measures the font once, so it has to be there first. */
export async function loadFont(): Promise<void> {
  await Promise.allSettled(['400', '700'].map((weight) => document.fonts.load(`${weight} 1em ${FONT_FAMILY}`)));
}

/** The largest that shows so many columns and makes a cell a whole number of device pixels wide, which both renderers draw alike. */
export function fontSizeFor(cols: number, box: Box): number {
  const pixels = Math.floor((box.width / cols) * devicePixelRatio);
  return Math.max(FONT_SIZE.least, Math.min((pixels + 0.01) / devicePixelRatio / ADVANCE, FONT_SIZE.usual));
}

export function sizeThatFits(box: Box): Size {
  const fontSize = fontSizeFor(WANTED_COLUMNS, box);
  ruler.font = `${fontSize}px ${FONT_FAMILY}`;
  const { fontBoundingBoxAscent, fontBoundingBoxDescent } = ruler.measureText('W');
  const height = Math.ceil((fontBoundingBoxAscent + fontBoundingBoxDescent) * devicePixelRatio) / devicePixelRatio;
  const count = (room: number, least: number, most: number): number =>
    Math.max(least, Math.min(Math.floor(room), most));
  return { cols: count(box.width / (fontSize * ADVANCE), 2, 1000), rows: count(box.height / height, 1, 500) };
}
