// Gives xterm.js the C library's widths, and under mode 2027 the grapheme clusters of Node's own ICU.

/** What the screen keeps in a cell after its first character. */
const MAX_MARK_BYTES = 32;
const segmenter = new Intl.Segmenter('en', { granularity: 'grapheme' });

/**
 * @typedef {object} Clusters
 * @property {boolean} on whether mode 2027 is set
 * @property {(character: string) => number} width
 * @property {(character: string) => boolean} fits whether the cell before the cursor has room for one more
 */

/**
 * @param {import('@xterm/headless').Terminal} terminal
 * @param {string} widths
 * @returns {Clusters}
 */
export function useWidths(terminal, widths) {
  const width = (character) => Number(widths[character.codePointAt(0)]);
  const before = () => {
    const { x, y, ybase, lines } = terminal._core.buffer;
    const line = lines.get(ybase + y);
    const text = x === 0 ? '' : line.getString(line.getWidth(x - 1) === 0 ? x - 2 : x - 1);
    return text && width(text) === 0 ? ` ${text}` : text;
  };
  const fits = (character) => Buffer.byteLength([...before()].slice(1).join('') + character) <= MAX_MARK_BYTES;
  const clusters = { on: false, width, fits };

  terminal.unicode.register({
    version: 'libc',
    wcwidth: (code) => Number(widths[code]),
    // The answer has the cell's width in bits 1 and 2, and in bit 0 whether the character joins the cell before.
    charProperties(code, preceding) {
      const [character, widthBefore] = [String.fromCodePoint(code), (preceding >> 1) & 3];
      if (clusters.on && widthBefore > 0 && fits(character)) {
        const text = before() + character;
        if (segmenter.segment(text).containing(text.length - 1).index < text.length - character.length) {
          const isWide = /^(?:\p{Emoji}\ufe0f|\p{Regional_Indicator}{2})/u.test(text);
          return (Math.max(isWide ? 2 : widthBefore, width(character)) << 1) | 1;
        }
      }
      return width(character) === 0 ? (widthBefore << 1) | 1 : width(character) << 1;
    },
  });
  terminal.unicode.activeVersion = 'libc';

  // A handler that returns false leaves the sequence to xterm.js too.
  for (const final of 'hl') {
    terminal.parser.registerCsiHandler({ prefix: '?', final }, (modes) => {
      if (modes.includes(2027)) clusters.on = final === 'h';
      return false;
    });
  }
  terminal.parser.registerEscHandler({ final: 'c' }, () => (clusters.on = false));
  return clusters;
}
