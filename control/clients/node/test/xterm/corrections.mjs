// Makes xterm.js behave as the screen is meant to, in the cases that docs/screen.md lists. There is one function for
// each row of its table of xterm.js's differences. A stream that meets such a case can then be compared to its end.
import { describeRow } from './describe.mjs';

const PROTECTED = 1 << 29;
const COLOR = 0x3ffffff;

/**
 * @typedef {object} Parts
 * @property {import('@xterm/headless').Terminal} terminal
 * @property {any} core
 * @property {any} handler xterm.js's interpreter, which has a method for each control function
 * @property {import('./widths.mjs').Clusters} clusters
 * @property {object[]} history
 */

/** Replaces methods. `replacement` is given the old method, and then the arguments. */
function wrap(object, names, replacement) {
  for (const name of names.split(' ')) {
    const old = object[name].bind(object);
    object[name] = (...args) => replacement((...given) => old(...(given.length ? given : args)), ...args) ?? true;
  }
}

const count = (params) => params.params[0] || 1;
const newCell = ({ buffer }) => buffer.getNullCell().constructor.fromCharData([0, '', 1, 0]);
const row = ({ buffer }, y = buffer.y) => buffer.lines.get(buffer.ybase + y);

/** @param {Parts} parts */
function pendingWrap({ core, handler }) {
  const end = () => void (core.buffer.x = Math.min(core.buffer.x, core.cols - 1));
  wrap(handler, 'eraseInLine eraseInDisplay', (old, params) => {
    if ([1, 2].includes(params.params[0])) end();
    old();
  });
  wrap(handler, 'cursorBackwardTab', (old) => {
    end();
    old();
  });
  wrap(handler, 'tabSet tabClear insertColumns deleteColumns', (old) => {
    const { x } = core.buffer;
    end();
    old();
    core.buffer.x = x;
  });
  wrap(handler, 'insertLines deleteLines', (old) => {
    if (core.buffer.y >= core.buffer.scrollTop && core.buffer.y <= core.buffer.scrollBottom) old();
  });
}

/** @param {Parts} parts */
function originMode({ core, handler }) {
  const moveTo = (x, y) => {
    Object.assign(core.buffer, { x, y });
    handler._restrictCursor();
  };
  wrap(handler, '_moveCursor', (_, x, y) => moveTo(Math.min(core.buffer.x, core.cols - 1) + x, core.buffer.y + y));
  wrap(handler, 'cursorCharAbsolute charPosAbsolute', (_, params) => moveTo(count(params) - 1, core.buffer.y));
}

/** @param {Parts} parts */
function savedCursor({ core, handler }) {
  const [saved, charsets] = [new WeakMap(), core._charsetService];
  const current = () => ({
    x: core.buffer.x,
    y: core.buffer.y,
    origin: core.coreService.decPrivateModes.origin,
    pen: handler._curAttrData.clone(),
    slots: [...charsets._charsets],
    shift: charsets.glevel,
  });
  const initial = current();
  const isPlain = (params) => !params || (params.length === 1 && params.params[0] === 0);
  wrap(handler, 'saveCursor', (_, params) => {
    if (isPlain(params)) saved.set(core.buffer, current());
  });
  wrap(handler, 'softReset', (old) => {
    saved.delete(core.buffer);
    old();
  });
  wrap(handler, 'restoreCursor', () => {
    const { x, y, origin, pen, slots, shift } = saved.get(core.buffer) ?? initial;
    const link = handler._curAttrData.extended.urlId;
    handler._curAttrData = pen.clone();
    handler._curAttrData.extended.urlId = link;
    handler._curAttrData.updateExtended();
    core.coreService.decPrivateModes.origin = origin;
    charsets._charsets = [...slots];
    charsets.setgLevel(shift);
    Object.assign(core.buffer, { x, y });
    handler._restrictCursor(core.cols);
  });
  // The screen does not keep a pending wrap with the saved cursor of an alternate screen that is out of view.
  wrap(core.buffers, 'activateNormalBuffer', (old) => {
    const cursor = saved.get(core.buffers.alt);
    if (cursor) cursor.x = Math.min(cursor.x, core.cols - 1);
    old();
  });
}

/** @param {Parts} parts */
function alternateScreen({ core, handler }) {
  wrap(core.buffers, 'activateAltBuffer activateNormalBuffer', (old) => {
    const { scrollTop, scrollBottom, tabs } = core.buffer;
    old(undefined);
    Object.assign(core.buffer, { scrollTop, scrollBottom, tabs });
  });
  wrap(handler, 'setModePrivate', (old, params) => {
    for (const mode of params.toArray()) {
      old({ params: [mode], length: 1 });
      if (mode === 1049) handler.eraseInDisplay({ params: [2] });
    }
  });
}

/** @param {Parts} parts */
function scrollDown({ terminal, core, handler }) {
  const scroll = (params) => {
    const { x, y, scrollTop } = core.buffer;
    core.buffer.y = scrollTop;
    handler.insertLines(params);
    Object.assign(core.buffer, { x, y });
  };
  wrap(handler, 'scrollDown', (_, params) => {
    if (params.length === 1) scroll(params);
  });
  terminal.parser.registerCsiHandler({ final: '^' }, (params) => {
    scroll({ params });
    return true;
  });
}

/** @param {Parts} parts */
function eraseAbove({ core, handler }) {
  wrap(handler, 'eraseInDisplay', (old, params, selective) => {
    if (params.params[0] !== 1) return old();
    handler.eraseInLine(params, selective);
    for (let y = 0; y < core.buffer.y; y++) handler._resetBufferLine(y, selective);
  });
}

/** @param {Parts} parts */
function scrollback({ terminal, core, handler, clusters, history }) {
  const keep = (rows) => {
    const { normal } = core.buffers;
    for (let y = 0; y < normal.ybase + rows; y++) history.push(describeRow(terminal, normal.lines.get(y), clusters));
    normal.lines.trimStart(normal.ybase);
    normal.ybase = normal.ydisp = 0;
  };
  const isPrimary = () => core.buffer === core.buffers.normal;
  wrap(handler, 'fullReset', (old) => {
    keep(core.rows);
    old();
  });
  wrap(handler, 'scrollUp', (old, params) => {
    if (isPrimary() && core.buffer.scrollTop === 0) keep(Math.min(count(params), core.buffer.scrollBottom + 1));
    old();
  });
  wrap(handler, 'eraseInDisplay', (old, params, selective) => {
    if (params.params[0] === 2 && isPrimary() && !selective) keep(core.rows);
    if (params.params[0] !== 3) return old();
    keep(0);
    history.length = 0;
  });
}

/** @param {Parts} parts */
function resets({ terminal, core, handler }) {
  wrap(handler, 'softReset', (old) => {
    const { bracketedPasteMode, sendFocus } = core.coreService.decPrivateModes;
    old();
    Object.assign(core.coreService.decPrivateModes, { bracketedPasteMode, sendFocus });
  });
  wrap(handler, 'fullReset', (old) => {
    core.coreService.isCursorHidden = terminal.options.convertEol = terminal.options.cursorBlink = false;
    old();
  });
}

/** @param {Parts} parts */
function testPattern({ core, handler }) {
  wrap(handler, 'screenAlignmentPattern', (old) => {
    const pen = handler._curAttrData;
    core.coreService.decPrivateModes.origin = false;
    Object.assign(core.buffer, { scrollTop: 0, scrollBottom: core.rows - 1 });
    handler._curAttrData = newCell(core);
    old();
    handler._curAttrData = pen;
    pen.fg &= COLOR;
    pen.bg &= COLOR | PROTECTED;
    handler._processUnderline(0, pen);
  });
}

/** @param {Parts} parts */
function attributes({ handler }) {
  wrap(handler, 'charAttributes', (old, params) => {
    const protection = handler._curAttrData.bg & PROTECTED;
    if (params.length === 1 && params.params[0] === 6) params.params[0] = 5;
    old();
    handler._curAttrData.bg |= protection;
  });
}

/** @param {Parts} parts */
function mouseEncoding({ core, handler }) {
  wrap(handler, 'resetModePrivate', (old, params) => {
    for (const mode of params.toArray()) {
      const encoding = { 1006: 'SGR', 1016: 'SGR_PIXELS' }[mode];
      if (!encoding || encoding === core.coreMouseService.activeEncoding) old({ params: [mode], length: 1 });
    }
  });
}

/** @param {Parts} parts */
function characterSets({ terminal, handler }) {
  wrap(handler, 'selectCharset', (old, [slot, name]) => old(slot + (name === '0' ? name : 'B')));
  for (const final of '|}~') terminal.parser.registerEscHandler({ final }, () => true);
}

/** @param {Parts} parts */
function wideCharacters({ core, handler }) {
  const blank = (line, x) => {
    const cell = newCell(core);
    cell.bg = line.getBg(x) & COLOR;
    line.setCell(x, cell);
  };
  // Blanks both halves of a wide character whose right half is at `x`.
  const split = (line, x) => {
    if (x < core.cols && line.getWidth(x) === 0) [x - 1, x].forEach((x) => blank(line, x));
  };
  const region = () => [...Array(core.rows).keys()].slice(core.buffer.scrollTop, core.buffer.scrollBottom + 1);
  // An edit of `rows` parts the cells at `start`, and again at `cut`.
  const shift = (names, rows, start, cut) =>
    wrap(handler, names, (old, params) => {
      const x = Math.min(start(), core.cols - 1);
      for (const y of rows().includes(core.buffer.y) ? rows() : []) {
        [x, cut(x, count(params))].forEach((x) => split(row(core, y), x));
      }
      old();
    });
  const [own, cursor, edge] = [() => [core.buffer.y], () => core.buffer.x, () => 0];
  const [pushed, pulled] = [(x, count) => Math.max(x, core.cols - count), (x, count) => x + count];
  shift('insertChars', own, cursor, pushed);
  shift('deleteChars eraseChars', own, cursor, pulled);
  shift('insertColumns', region, cursor, pushed);
  shift('deleteColumns', region, cursor, pulled);
  shift('scrollRight', region, edge, pushed);
  shift('scrollLeft', region, edge, pulled);
  wrap(handler, '_eraseInBufferLine', (old, y, start, end, _, selective) => {
    const line = row(core, y);
    for (const x of [start, end]) if (!(selective && line.isProtected(x))) split(line, x);
    old();
  });
  wrap(handler, 'print', (old, [code]) => {
    const [{ buffer, cols }, state] = [core, handler._parser.precedingJoinState];
    const properties = core.unicodeService.charProperties(code, state);
    const [width, widthBefore] = [(properties >> 1) & 3, properties & 1 ? (state >> 1) & 3 : 0];
    if (width === widthBefore) {
      // Marks change no other cell, and with a pending wrap xterm.js would blank their own.
      const line = row(core);
      line.addCodepointToCell(buffer.x - (line.getWidth(buffer.x - 1) ? 1 : 2), code, 0);
      return;
    }
    const wraps = buffer.x - widthBefore + width > cols;
    if (wraps && !core.coreService.decPrivateModes.wraparound) {
      if (widthBefore > 0) return;
      buffer.x = cols - 1;
      if (width === 2) return void (handler._parser.precedingJoinState = 0);
    } else if (wraps) {
      // A cluster that grows moves to the next row. A blank column that is left free loses its colour.
      const [line, last] = [row(core), cols - 1];
      const base = line.loadCell(last, newCell(core));
      const isFree =
        buffer.x === last && base.getWidth() === 1 && ['', ' '].includes(base.getChars()) && !base.extended.urlId;
      const staysInRow = buffer.y === core.rows - 1 && buffer.scrollBottom < buffer.y;
      if (widthBefore > 0 || (isFree && !staysInRow)) line.setCell(last, newCell(core));
      handler.index();
      buffer.x = 0;
      row(core).isWrapped = true;
      if (widthBefore > 0) {
        split(row(core), 1);
        row(core).setCell(buffer.x++, base);
      }
    }
    const cuts = core.coreService.modes.insertMode ? cols - width : buffer.x - widthBefore + width;
    [buffer.x, cuts].forEach((x) => split(row(core), x));
    old();
  });
}

/** @param {Parts} parts */
function combiningMarks({ core, handler, clusters }) {
  wrap(handler, 'print', (old, [code]) => {
    const character = String.fromCodePoint(code);
    if (clusters.width(character) > 0 || (core.buffer.x > 0 && clusters.fits(character))) old();
  });
}

/** @param {Parts} parts */
function repeat({ core, handler }) {
  let last;
  wrap(handler, 'print', (old, [code]) => {
    if (!(core.unicodeService.charProperties(code, handler._parser.precedingJoinState) & 1)) last = code;
    old();
  });
  wrap(handler, 'repeatPrecedingCharacter', (_, params) => {
    for (let left = handler._parser.precedingJoinState >> 1 ? count(params) : 0; left > 0; left--) {
      handler._parser.precedingJoinState = 0;
      handler.print([last], 0, 1);
    }
  });
}

/**
 * @param {import('@xterm/headless').Terminal} terminal
 * @param {import('./widths.mjs').Clusters} clusters
 * @returns {object[]} the rows that will have been taken out of the terminal's scrollback
 */
export function correct(terminal, clusters) {
  const parts = { terminal, core: terminal._core, handler: terminal._core._inputHandler, clusters, history: [] };
  const ofText = [wideCharacters, combiningMarks, repeat, characterSets, attributes];
  const ofScreens = [eraseAbove, scrollback, scrollDown, alternateScreen, testPattern, resets, mouseEncoding];
  for (const correction of [...ofText, ...ofScreens, originMode, savedCursor, pendingWrap]) correction(parts);
  // The corrections above look at one character at a time.
  wrap(parts.handler, 'print', (old, codes, start, end) => {
    for (let index = start; index < end; index++) old([codes[index]], 0, 1);
  });
  return parts.history;
}
