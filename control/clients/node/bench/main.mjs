// This package beside node-pty: `npm run bench -- [ROUNDS]`. It ends with 1 if a target is missed.

import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';

import { median } from './median.mjs';

const FLOOD_BYTES = 30e6;
const LIBRARIES = ['node-pty', 'ptykeep'];
const ROWS = [
  { figure: 'plain', title: 'throughput, plain (MB/s)', least: 0.9 },
  { figure: 'coloured', title: 'throughput, coloured (MB/s)', least: 0.9 },
  { figure: 'echo', title: 'echo (µs)', most: 2 },
  { figure: 'spawn', title: '`spawn` blocks for (ms)', most: 2 },
];

const here = (relative) => fileURLToPath(new URL(relative, import.meta.url));
const rounds = Number(process.argv[2] ?? 9);
if (!Number.isInteger(rounds) || rounds < 1) throw new Error('give the number of rounds, or nothing');
const bin = resolve(process.env.PTYKEEP_TEST_BIN ?? here('../../../../target/release'));
const root = mkdtempSync(join(tmpdir(), 'ptykeep-bench-'));
const env = { PATH: `${bin}:${process.env.PATH}`, HOME: root, PTYKEEP_DIR: join(root, 'state') };
const ptykeep = (...args) => execFileSync(join(bin, 'ptykeep'), args, { env });

/** Lines of ten words, as ptykeep-bench prints them; when coloured, each word has its own pair of the 256 colours. */
function corpus(name, isColoured) {
  let [state, length] = [1, 0];
  const random = (below) => (state = (state * 48_271) % 0x7fffffff) % below;
  const word = () => {
    const letters = String.fromCharCode(...Array.from({ length: 9 }, () => 97 + random(26)));
    return isColoured ? `\x1b[1;38;5;${random(256)};48;5;${random(256)}m${letters}\x1b[0m.` : `${letters}.`;
  };
  const lines = [];
  for (; length < FLOOD_BYTES; length += lines.at(-1).length)
    lines.push(`${Array.from({ length: 10 }, word).join('')}\n`);
  writeFileSync(join(root, name), lines.join(''));
  return join(root, name);
}

const results = { 'node-pty': [], ptykeep: [] };
ptykeep('control', 'start');
try {
  const files = [corpus('plain', false), corpus('coloured', true)];
  for (let round = 0; round < rounds; round++) {
    for (const library of round % 2 ? LIBRARIES.toReversed() : LIBRARIES) {
      const args = [here('subject.mjs'), library, ...files];
      results[library].push(JSON.parse(execFileSync(process.execPath, args, { env, timeout: 120_000 })));
    }
  }
} finally {
  ptykeep('shutdown', '--kill');
  rmSync(root, { recursive: true });
}

console.log(
  `| median (least to most) of ${rounds} rounds | node-pty | ptykeep | target | reached |\n|---|---|---|---|---|`,
);
for (const { figure, title, least, most } of ROWS) {
  const [theirs, ours] = LIBRARIES.map((library) => results[library].map((figures) => figures[figure]));
  const short = (value) => value.toFixed(value < 20 ? 1 : 0);
  const spread = (values) =>
    `${short(median(values))} (${short(Math.min(...values))} to ${short(Math.max(...values))})`;
  const ratio = median(ours) / median(theirs);
  const isMissed = ratio < least || ratio > most;
  const target = least ? `at least ${least} times` : most ? `at most ${most} times` : '';
  const reached = isMissed ? `**${ratio.toFixed(2)}, missed**` : ratio.toFixed(2);
  console.log(`| ${title} | ${spread(theirs)} | ${spread(ours)} | ${target} | ${reached} |`);
  if (isMissed) process.exitCode = 1;
}
