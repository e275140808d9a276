// One library's turn in a round, in a process of its own. Prints its figures as JSON.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';

import { median } from './median.mjs';

const [library, plain, coloured] = process.argv.slice(2);
const pty = await import(library);
const spawnTimes = [];

/** Starts a program, and waits until it says that its terminal is set up. */
async function start(script) {
  const began = performance.now();
  const terminal = pty.spawn('sh', ['-c', script], { cols: 120, rows: 40 });
  spawnTimes.push(performance.now() - began);
  await new Promise((ready) => {
    const listener = terminal.onData(() => ready(listener.dispose()));
  });
  return terminal;
}

async function end(terminal) {
  await new Promise((exited) => {
    terminal.onExit(exited);
    terminal.kill();
  });
}

/** MB/s from a file through `cat` into `onData`. */
async function throughput(file) {
  const text = readFileSync(file, 'utf8');
  const expected = text.replaceAll('\n', '\r\n');
  const terminal = await start(`stty -echo; printf .; read _; cat '${file}'; read _`);
  let [length, isIntact] = [0, true];
  const began = performance.now();
  await new Promise((done) => {
    terminal.onData((data) => {
      isIntact &&= data === expected.slice(length, length + data.length);
      if ((length += data.length) >= expected.length) done();
    });
    terminal.write('\r');
  });
  const seconds = (performance.now() - began) / 1000;
  assert.ok(isIntact, `${library} did not give every byte`);
  await end(terminal);
  // ptykeep's control works on for a moment, which must not fall into the next measurement.
  await sleep(500);
  return text.length / 1e6 / seconds;
}

/** The median µs from `write` to `onData` for a key that `cat` gives back, with 3 ms between keys. */
async function echo() {
  const terminal = await start('stty raw -echo; printf .; exec cat');
  const times = [];
  let echoed;
  terminal.onData((data) => echoed([data, performance.now()]));
  for (let count = 0; count < 350; count++) {
    const key = String.fromCharCode(97 + (count % 26));
    const answer = new Promise((done) => (echoed = done));
    const began = performance.now();
    terminal.write(key);
    const [data, at] = await answer;
    assert.equal(data, key);
    times.push((at - began) * 1000);
    await sleep(3);
  }
  await end(terminal);
  return median(times.slice(50));
}

const figures = { echo: await echo(), plain: await throughput(plain), coloured: await throughput(coloured) };
console.log(JSON.stringify({ ...figures, spawn: median(spawnTimes) }));
