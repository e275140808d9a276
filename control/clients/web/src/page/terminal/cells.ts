// How many cells fit into a pane. The font is measured here, and not through xterm.js, whose two renderers round
// differently: a change of renderer must not change rows or columns.

import type { Size } from '../../protocol.js';

export const FONT_FAMILY = '"JetBrains Mono", ui-monospace, monospace';
/** The font's advance, as a part of its size. */
const ADVANCE = 0.6;
/** The width of a cell in CSS pixels: as a rule, at least to be read with ease, and at least. */
const WIDTH = { usual: 8, legible: 6, least: 4 };

export interface Box {
  width: number;
  height: number;
}

const ruler = new OffscreenCanvas(1, 1).getContext('2d') as OffscreenCanvasRenderingContext2D;

/** xterm.js measures the font once, so it has to be there first. */
export async function loadFont(): Promise<void> {
  await Promise.allSettled(['400', '700'].map((weight) => document.fonts.load(`${weight} 1em ${FONT_FAMILY}`)));
}

/** Largest first. Each makes a cell a whole number of device pixels wide, which both renderers draw alike. */
function fontSizes(): number[] {
  const [widest, narrowest] = [Math.round(WIDTH.usual * devicePixelRatio), Math.ceil(WIDTH.least * devicePixelRatio)];
  return Array.from(
    { length: widest - narrowest + 1 },
    (_, step) => (widest - step + 0.01) / devicePixelRatio / ADVANCE,
  );
}

export const usualFontSize = (): number => fontSizes()[0] ?? WIDTH.usual / ADVANCE;

export function sizeThatFits(box: Box, fontSize: number = usualFontSize()): Size {
  ruler.font = `${fontSize}px ${FONT_FAMILY}`;
  const { width, fontBoundingBoxAscent, fontBoundingBoxDescent } = ruler.measureText('W');
  const height = Math.ceil((fontBoundingBoxAscent + fontBoundingBoxDescent) * devicePixelRatio) / devicePixelRatio;
  const count = (room: number, least: number, most: number): number =>
    Math.max(least, Math.min(Math.floor(room), most));
  return { cols: count(box.width / width, 2, 1000), rows: count(box.height / height, 1, 500) };
}

/** The largest font at which all of a terminal is in view. Rows are given up before legibility, and columns after. */
export function fontSizeThatShows(size: Size, box: Box): number {
  const shows = (fontSize: number): boolean => {
    const room = sizeThatFits(box, fontSize);
    return room.cols >= size.cols && (room.rows >= size.rows || fontSize * ADVANCE < WIDTH.legible + 0.1);
  };
  const sizes = fontSizes();
  return sizes.find(shows) ?? Math.min(...sizes);
}
