// Runs output through xterm.js for the comparison in control/screen/src/tests/xterm_js.rs.
//
// The first line of input has the C library's width of each code point, as one character each. Every further line is a
// request in JSON, `{ cols, rows, corrected, output }`, and is answered with a line that describes the terminal.
import { createInterface } from 'node:readline';
import xterm from '@xterm/headless';
import { correct } from './corrections.mjs';
import { describe, keepLinks } from './describe.mjs';
import { useWidths } from './widths.mjs';

/** @type {string | undefined} */
let widths;

/** @param {{ cols: number, rows: number, corrected: boolean, output: number[] }} request */
function run({ cols, rows, corrected, output }) {
  const windowOptions = { pushTitle: true, popTitle: true };
  const terminal = new xterm.Terminal({ cols, rows, windowOptions, allowProposedApi: true, logLevel: 'off' });
  const clusters = useWidths(terminal, widths);
  keepLinks(terminal);
  const history = corrected ? correct(terminal, clusters) : [];
  terminal._core._inputHandler.parse(Uint8Array.from(output));
  const description = describe(terminal, history, clusters);
  terminal.dispose();
  return description;
}

for await (const line of createInterface({ input: process.stdin })) {
  if (widths === undefined) widths = line;
  else console.log(JSON.stringify(run(JSON.parse(line))));
}
