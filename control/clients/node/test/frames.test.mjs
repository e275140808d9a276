import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Duplex } from 'node:stream';
import { test } from 'node:test';

import { Inbox, encode } from '../dist/frames.js';
import { Outbox } from '../dist/outbox.js';
import { Stream } from '../dist/stream.js';
import { CHECKOUT } from './rig.mjs';

const lines = readFileSync(join(CHECKOUT, 'shared/golden/frames.txt'), 'utf8').trim().split('\n');
const golden = new Map(lines.filter((line) => !/^(#|request-|notice-)/.test(line)).map((line) => line.split(' ')));
const size = { cols: 120, rows: 40 };

const sent = {
  hello: { min: 1, max: 2 },
  attach: { incarnation: 0x11n, client: 0x22n, offset: 258, inside: 0x44n, size, interactive: true, hold: true },
  input: { position: 5, typed: true, confirm: false, bytes: Buffer.from('ls\r') },
  reply: { sequence: 258, bytes: Buffer.from('\x1b[0n') },
  resize: { size },
  pause: { paused: true },
};
const received = {
  welcome: { kind: 'welcome', min: 1, max: 2, canPause: false, version: '0.1.0' },
  attached: { kind: 'attached', position: 5, doubtful: 1 },
  output: { kind: 'output', offset: 258, bytes: Buffer.from('hi') },
  state: { kind: 'state', size, driver: 0x22n },
  taken: { kind: 'taken', position: 5, doubtful: 1 },
  gap: { kind: 'gap', tail: 258 },
  'exit-code': { kind: 'exit', code: 7, signal: undefined },
  'exit-signal': { kind: 'exit', code: undefined, signal: 9 },
  'exit-unknown': { kind: 'exit', code: undefined, signal: undefined },
  closed: { kind: 'closed', why: 'detached' },
};

function decode(hex, step = Infinity) {
  const [inbox, bytes, frames] = [new Inbox(), Buffer.from(hex, 'hex'), []];
  for (let at = 0; at < bytes.length; at += step) {
    inbox.push(bytes.subarray(at, at + step));
    for (let frame; (frame = inbox.next());) frames.push(frame);
  }
  return frames;
}

test("every golden frame of a client's is encoded, and every one of a host's decoded however it is cut", () => {
  assert.deepEqual([...golden.keys()].sort(), Object.keys({ ...sent, ...received }).sort());
  for (const [kind, frame] of Object.entries(sent)) {
    assert.equal(encode({ kind, ...frame }).toString('hex'), golden.get(kind));
  }
  const stream = Object.keys(received).map((name) => golden.get(name));
  for (let step = 1; step < 200; step++) assert.deepEqual(decode(stream.join(''), step), Object.values(received));
});

test('offsets go beyond 32 bits', () => {
  const reply = encode({ kind: 'reply', sequence: 2 ** 40 + 5, bytes: Buffer.alloc(0) });
  assert.equal(reply.readBigUInt64LE(6), 2n ** 40n + 5n);
  assert.deepEqual(decode('080000002400' + '0500000000010000'), [{ kind: 'gap', tail: 2 ** 40 + 5 }]);
});

test('a frame that is too long, too short or unknown is refused', () => {
  for (const hex of ['ffffff7f2100', '01000000240000', '000000009900', '01000000260009']) {
    assert.throws(() => decode(hex), /broke the protocol/);
  }
});

test('a host of another protocol is named, and so is output out of place', async () => {
  const follow = (...frames) => {
    const channel = new Duplex({ read() {}, write: (_, __, done) => done() });
    const stream = new Stream({ ...sent.attach, offset: 0 }, { room() {} });
    stream.connect(channel);
    channel.push(frames.join(''), 'hex');
    return stream.follow();
  };
  const newer = golden.get('welcome').replace('5054594b01000200', '5054594b02000300');
  await assert.rejects(follow(newer), { code: 'unsupported', message: /host 0.1.0 speaks protocol 2 to 3/ });
  const attached = `100000002000${'00'.repeat(16)}`;
  await assert.rejects(follow(golden.get('welcome'), attached, golden.get('output')), /output at 258/);
});

function transmitted(outbox) {
  const frames = [];
  outbox.transmit(({ position, sequence, bytes }) => frames.push([position ?? `reply ${sequence}`, String(bytes)]));
  return frames;
}

test('a new connection repeats recent replies, and only the input that was not taken', () => {
  const outbox = new Outbox();
  outbox.write(Buffer.from('abcdef'), true);
  outbox.reply(9, Buffer.from('r'));
  assert.deepEqual(transmitted(outbox), [
    ['reply 9', 'r'],
    [0, 'abcdef'],
  ]);
  assert.deepEqual(transmitted(outbox), []);
  assert.equal(outbox.acknowledge(4, 2), 2);
  outbox.rewind();
  assert.deepEqual(transmitted(outbox), [
    ['reply 9', 'r'],
    [4, 'ef'],
  ]);
});

test('input that a host has forgotten is in doubt, and is not repeated', () => {
  const outbox = new Outbox();
  outbox.write(Buffer.from('abcdef'), true);
  transmitted(outbox);
  outbox.acknowledge(2, 0);
  assert.equal(outbox.acknowledge(0, 0), 4);
  outbox.rewind();
  assert.deepEqual(transmitted(outbox), []);
});

test('no more than one window of input is in flight', () => {
  const outbox = new Outbox();
  outbox.write(Buffer.alloc(200_000, 'x'), true);
  assert.equal(transmitted(outbox)[0][1].length, 65_536);
  assert.deepEqual(transmitted(outbox), []);
  outbox.acknowledge(10, 0);
  assert.deepEqual(transmitted(outbox), [[65_536, 'x'.repeat(10)]]);
});
