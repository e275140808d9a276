import assert from 'node:assert/strict';
import { test } from 'node:test';

import { QueryFilter } from '../dist/queries.js';
import { InputSorter } from '../dist/replies.js';
import { Sandbox, emulate, until, watch } from './rig.mjs';

const escaped = (sequences) => sequences.map((sequence) => `\x1b${sequence}`);
// prettier-ignore
const QUERIES = escaped([
  '[c', '[0c', 'Z', '[>0c', '[=c', '[5n', '[6n', '[?6n', '[?2026$p', '[4$p', '[>q', '[?u', '[?4m', '[18t', '[14t',
  '[?996n', '[?1;1S', '[1;1;1;1;1;1*y', 'P$q q\x1b\\', 'P+q544e;436f\x1b\\', ']10;?;?\x07', ']11;red;?\x1b\\',
  ']4;1;?;2;red\x07', ']52;c;?\x07', ']17;?\x07', ']1337;ReportCellSize\x07', '_Gi=1,a=q;AA\x1b\\',
]);
// prettier-ignore
const OTHERS = escaped([
  '[4m', '[>4;2m', '[>1u', '[u', '[2 q', '[!p', '[22;0t', '[2S', '[?62;4c', '[>1;10;0c', '[?1u', '[0n', '[?25h', '(0',
  ']0;?\x07', ']0;界\x1b\\', ']11;red\x07', ']52;c;aGk=\x07', ']8;;http://a/?\x07', '_Ga=T;a=q\x1b\\',
]);

/** `drives` is asked for each piece. */
function filtered(text, step, drives) {
  const [bytes, ends, out] = [Buffer.from(text), [], []];
  const filter = new QueryFilter((_, end) => ends.push(end));
  for (let at = 0; at < bytes.length; at += step)
    out.push(filter.filter(bytes.subarray(at, at + step), at, drives(at)));
  return { text: Buffer.concat([...out, filter.reset()]).toString(), ends };
}

test('however output is cut, the driver gets all of it and the others all but the queries', () => {
  let seed = 1;
  const random = (below) => (seed = (seed * 48_271) % 0x7fffffff) % below;
  const pieces = [...QUERIES, ...OTHERS, 'text', '界', '\r\n', `\x1b]52;c;${'A'.repeat(9000)}\x1b\\`];
  for (let round = 0; round < 300; round++) {
    const chosen = round === 0 ? pieces : Array.from({ length: 20 }, () => pieces[random(pieces.length)]);
    const text = chosen.join('');
    const step = 1 + random(text.length > 9000 ? 500 : 12);
    let offset = 0;
    const ends = chosen.flatMap(
      (piece) => ((offset += Buffer.byteLength(piece)), QUERIES.includes(piece) ? [offset] : []),
    );
    assert.deepEqual(
      filtered(text, step, () => true),
      { text, ends },
    );
    const rest = chosen.filter((piece) => !QUERIES.includes(piece)).join('');
    assert.deepEqual(
      filtered(text, step, () => false),
      { text: rest, ends: [] },
    );
  }
});

test('a query that spans a change of driver belongs to whoever drives at its end', () => {
  assert.deepEqual(
    filtered('a\x1b[6nb', 3, (at) => at === 0),
    { text: 'a\x1b[\x18b', ends: [] },
  );
  assert.deepEqual(
    filtered('a\x1b[6nb', 3, (at) => at > 0),
    { text: 'a\x1b[6nb', ends: [5] },
  );
});

test('taking out a query still ends the sequence that it cut short', () => {
  assert.equal(filtered('\x1b]0;a\x1b[cb', 100, () => false).text, '\x1b]0;a\x18b');
});

test('an endless sequence is not held back', () => {
  const filter = new QueryFilter(() => assert.fail());
  let given = filter.filter(Buffer.from('\x1b]0;'), 0, false).length;
  for (let at = 4; at < 100_004; at += 1000) given += filter.filter(Buffer.alloc(1000, 'a'), at, false).length;
  assert.ok(given > 100_000 - 8192);
});

function sorted(output, ...writes) {
  const pieces = [];
  const sorter = new InputSorter({
    input: (bytes, typed) => pieces.push([typed ? 'typed' : 'passive', String(bytes)]),
    reply: (sequence, bytes) => pieces.push([sequence, String(bytes)]),
    color: (name, value) => pieces.push([name, value]),
  });
  new QueryFilter((topics, end) => sorter.expect(topics, end)).filter(Buffer.from(output), 0, true);
  for (const write of writes) sorter.sort(Buffer.from(write));
  return pieces;
}

test('a reply gets the offset of its query, and a second one is a stray', () => {
  assert.deepEqual(sorted('\x1b[c\x1b[?25$p', 'a\x1b[?1;2c\x1b[?25;1$yb', '\x1b[?1;2c'), [
    ['typed', 'a'],
    [3, '\x1b[?1;2c'],
    [10, '\x1b[?25;1$y'],
    ['typed', 'b'],
    ['passive', '\x1b[?1;2c'],
  ]);
  const [first, second] = ['\x1b]10;rgb:1/2/3\x07', '\x1b]11;rgb:4/5/6\x1b\\'];
  assert.deepEqual(sorted('\x1b]10;?;?\x07', first + second), [
    ['foreground', 'rgb:1/2/3'],
    [8, first],
    ['background', 'rgb:4/5/6'],
    [9, second],
  ]);
});

test('the query for status reports is answered once and in its turn, whatever the terminal knows', () => {
  const [query, attributes] = ['\x1b]7501;?\x1b\\', '\x1b[?1;2c'];
  assert.deepEqual(sorted(`${query}\x1b[c`, query + attributes), [
    [10, query],
    [13, attributes],
  ]);
  // The terminal ignores the query for its version.
  assert.deepEqual(sorted(`\x1b[>q${query}\x1b[c${query}`, attributes), [
    [14, query],
    [17, attributes],
    [27, query],
  ]);
});

test('keys, clicks and pastes are typing, and focus and motion are not', () => {
  const kind = (input) => sorted('', input).map(([what]) => what);
  const keys = ['', '[A', 'OP', '[1;5R', '[3~', ']', 'P', '[97;5u', '[<0;1;1M', '[M !!', '[200~\x1b[I\x1b[0n\x1b[201~'];
  for (const input of escaped(keys)) assert.deepEqual(kind(input), ['typed'], JSON.stringify(input));
  for (const input of escaped(['[I', '[O', '[<35;1;1M', '[<0;1;1m', '[MC!!', '[97;1:3u', '[5;5R'])) {
    assert.deepEqual(kind(input), ['passive'], JSON.stringify(input));
  }
  assert.deepEqual(sorted('\x1b[6n', '\x1b[1;5R'), [[4, '\x1b[1;5R']]);
});

/** Asks for the cursor's position at each `q`, and prints every other byte that it is sent. */
const ASKER = `process.stdin.setRawMode(true).on('data', (bytes) => {
  for (const key of String(bytes)) process.stdout.write(key === 'q' ? '\\x1b[6n' : key.replace('\\x1b', '^'));
}); console.log('ready')`;

test('with two emulators and restarts of the host, each query gets one reply and moves no driver', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  const first = client.spawn(process.execPath, ['-e', ASKER], { key: 'a', cols: 80, rows: 24 });
  const seen = watch(first);
  emulate(first);
  await seen.has('ready');
  const second = await client.attach('app/a', { takeOver: false, cols: 50, rows: 10 });
  const other = watch(second);
  emulate(second);
  await other.has('ready');
  const replies = () => seen.text.match(/\^\[\d+;\d+R/g)?.length;
  for (let asked = 1; asked <= 3; asked++) {
    first.write('q');
    await until('the reply came', () => replies() >= asked);
    if (asked < 3) await client.upgrade({ host: true });
  }
  second.write('\x1b[I');
  await Promise.all([seen.has('^[I'), other.has('^[I')]);
  assert.deepEqual([replies(), first.driver, second.driver, second.cols], [3, true, false, 80]);
  assert.ok(!other.text.includes('\x1b[6n'));

  second.write('q');
  await until('the other replied', () => replies() === 4);
  assert.deepEqual([first.driver, second.driver, first.cols, second.cols], [false, true, 50, 50]);
});

test("control answers with the last driver's colours", async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  const ask = `printf '\\033]11;?\\007'; head -c 24 | tr -d '\\033\\007'; echo " $n."`;
  const terminal = client.spawn('sh', ['-c', `stty raw -echo; for n in 1 2; do ${ask}; read _; done`], { key: 'a' });
  const seen = watch(terminal);
  await seen.has('\x1b]11;?');
  terminal.write('\x1b]11;rgb:1111/2222/3333\x07');
  await seen.has(' 1.');
  await terminal.detach();
  await until('it had no client', async () => (await client.call('session.get', { session: 'app/a' })).clients === 0);
  await client.call('session.send', { session: 'app/a', text: '\n' });
  await client.call('session.wait', { session: 'app/a', until: { text: '1111/2222/3333 2.' } }, { timeoutMs: 20_000 });
});
