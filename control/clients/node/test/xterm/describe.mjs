// An xterm.js as the comparison sees it. control/screen/src/tests/description.rs does the same for our screen.

// Bits of a cell's attributes that the public interface does not give, or mixes with a link's underline.
const UNDERLINED = 1 << 28;
const UNDERLINE_STYLE_SHIFT = 26;
const COLOR = 0x3ffffff;
const [NAMED, INDEXED, RGB] = [1, 2, 3];

/** Has a cell hold a link's address, and not a number that xterm.js forgets with the row in which the link began. */
export function keepLinks(terminal) {
  Object.assign(terminal._core._oscLinkService, { registerLink: ({ uri }) => uri, addLineToLink() {} });
}

/** The SGR parameters for a colour. `base` is 30 for text, 40 for the background and 50 for underlines. */
function color(bits, base) {
  const [kind, red, green, blue] = [(bits >> 24) & 3, (bits >> 16) & 255, (bits >> 8) & 255, bits & 255];
  if (kind === NAMED) return [blue < 8 ? base + blue : base + 52 + blue];
  if (kind === INDEXED) return base === 50 ? [`58:5:${blue}`] : [base + 8, 5, blue];
  if (kind === RGB) return base === 50 ? [`58:2::${red}:${green}:${blue}`] : [base + 8, 2, red, green, blue];
  return [];
}

/** The SGR parameters of a cell or a pen, then its protection and its link. */
function style(cell) {
  const flags = [cell.isBold(), cell.isDim(), cell.isItalic(), cell.isBlink(), cell.isInverse(), cell.isInvisible()];
  flags.push(cell.isStrikethrough(), cell.isOverline());
  const params = [0, ...[1, 2, 3, 5, 7, 8, 9, 53].filter((_, index) => flags[index])];
  const extended = cell.hasExtendedAttrs() ? cell.extended : { _ext: 0, urlId: 0 };
  const underline = cell.fg & UNDERLINED ? (extended._ext >> UNDERLINE_STYLE_SHIFT) & 7 : 0;
  if (underline) params.push(underline === 1 ? 4 : `4:${underline}`);
  params.push(...color(cell.fg, 30), ...color(cell.bg, 40));
  // SGR 59 sets every bit.
  if (underline && (extended._ext & COLOR) !== COLOR) params.push(...color(extended._ext, 50));
  const link = extended.urlId ? ` ${extended.urlId}` : '';
  return params.join(';') + (cell.isProtected() ? ' protected' : '') + link;
}

/**
 * One string a cell, and whether the row continues the one above.
 *
 * @param {import('./widths.mjs').Clusters} clusters
 * @returns {{ cells: string[], continues: boolean }}
 */
export function describeRow(terminal, line, clusters) {
  const [cells, cell] = [[], terminal.buffer.active.getNullCell()];
  for (let x = 0; x < terminal.cols; x++) {
    const text = line.loadCell(x, cell).getChars();
    const base = text === '' || clusters.width(text) === 0 ? ' ' : '';
    cells.push(cell.getWidth() === 0 ? '' : `${base}${text}|${style(cell)}`);
  }
  return { cells, continues: line.isWrapped };
}

/** @param {object[]} history rows that came before those in the terminal's own scrollback */
export function describe(terminal, history, clusters) {
  const { buffer, buffers, coreService, coreMouseService, _inputHandler: handler } = terminal._core;
  const rowsOf = ({ lines }) =>
    Array.from({ length: lines.length }, (_, y) => describeRow(terminal, lines.get(y), clusters));
  const [primary, modes] = [rowsOf(buffers.normal), coreService.decPrivateModes];
  const switches = {
    1: modes.applicationCursorKeys,
    6: modes.origin,
    7: modes.wraparound,
    9: coreMouseService.activeProtocol === 'X10',
    12: terminal.options.cursorBlink,
    25: !coreService.isCursorHidden,
    45: modes.reverseWraparound,
    66: modes.applicationKeypad,
    1000: coreMouseService.activeProtocol === 'VT200',
    1002: coreMouseService.activeProtocol === 'DRAG',
    1003: coreMouseService.activeProtocol === 'ANY',
    1004: modes.sendFocus,
    1006: coreMouseService.activeEncoding === 'SGR',
    1016: coreMouseService.activeEncoding === 'SGR_PIXELS',
    2004: modes.bracketedPasteMode,
    2027: clusters.on,
  };
  const shape = ['block', 'underline', 'bar'].indexOf(modes.cursorStyle);
  const state = {
    x: Math.min(buffer.x, terminal.cols - 1),
    y: buffer.y,
    pendingWrap: buffer.x === terminal.cols,
    pen: style(handler._curAttrData),
    region: [buffer.scrollTop, buffer.scrollBottom + 1],
    tabStops: [...Array(terminal.cols).keys()].filter((x) => x > 0 && buffer.tabs[x]),
    modes: Object.keys(switches).flatMap((mode) => (switches[mode] ? [Number(mode)] : [])),
    insert: coreService.modes.insertMode,
    newline: terminal.options.convertEol,
    cursorStyle: shape < 0 ? 0 : 2 * shape + (modes.cursorBlink ? 1 : 2),
    title: handler._windowTitle,
  };
  return {
    history: [...history, ...primary.slice(0, buffers.normal.ybase)],
    primary: primary.slice(buffers.normal.ybase),
    alternate: buffer === buffers.alt ? rowsOf(buffer) : [],
    state,
  };
}
