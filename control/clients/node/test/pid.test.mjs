// A terminal's `pid` reaches its own leader, or no process at all. These tests only probe with the signal 0.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, test } from 'node:test';

import { Pid } from '../dist/pid.js';
import { Sandbox, until, watch } from './rig.mjs';

const sandbox = new Sandbox({ after });

function assertReachesNothing(pid) {
  assert.ok(pid > 2 ** 22, `${pid} could be a process`);
  assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' });
}

test('each terminal whose program had exited has a pid of its own that no process can have', async () => {
  const client = sandbox.client();
  await watch(client.spawn('true', [], { key: 'exited' })).exited();
  const found = [
    client.spawn('true', [], { key: 'exited' }),
    await client.open('true', [], { key: 'exited' }),
    await client.attach('app/exited'),
  ];
  for (const terminal of found) assertReachesNothing(terminal.pid);
  assert.equal(new Set(found.map(({ pid }) => pid)).size, 3);
});

test('a number that means another process here, as across pid namespaces, is not given', () => {
  const [{ session }, other] = ['one', 'other'].map((key) => sandbox.client().spawn('cat', [], { key }));
  assert.equal(new Pid(session, false).value, session.pid);
  for (const pid of [process.pid, other.pid]) assertReachesNothing(new Pid({ ...session, pid }, false).value);
});

test('a leader that has cleared its environment is still known', async () => {
  const args = ['-i', '/bin/sh', '-c', 'echo "ready $$."; read _'];
  const first = sandbox.client().spawn('env', args, { key: 'cleared' });
  await watch(first).has(`ready ${first.pid}.`);
  assert.equal(sandbox.client().spawn('env', args, { key: 'cleared' }).pid, first.pid);
});

test('a number that goes to another process is given no longer', async () => {
  const client = sandbox.client();
  const { session } = client.spawn('cat', [], { key: 'reused' });
  // The next numbers are free, like that of a leader that has exited, until new processes take them.
  const taken = await until('a new terminal took one', () => {
    const last = Number(readFileSync('/proc/loadavg', 'latin1').split(' ').at(-1));
    const pids = Array.from({ length: 500 }, (_, at) => new Pid({ ...session, pid: last + 1 + at }, false));
    const before = pids.map(({ value }) => value);
    return pids[before.indexOf(client.spawn('cat').pid)];
  });
  assertReachesNothing(taken.value);
});
