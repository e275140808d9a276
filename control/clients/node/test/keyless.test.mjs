// Nothing can find a terminal without a key again, so nothing of it is kept once its program has ended.

import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { after, test } from 'node:test';

import { Sandbox, isRunning, numbers, until, watch } from './rig.mjs';

const sandbox = new Sandbox({ after });
const CAT = `'sh', ['-c', 'echo ready; exec cat']`;

/** Waits until its record and the files of its history are gone. */
async function assertDeleted({ id, incarnation }) {
  await until('its record went', async () => !(await sandbox.cli('ls', '--all')).some((it) => it.id === id));
  await until('its files went', () => !hasFiles(incarnation));
}

function hasFiles(incarnation) {
  try {
    return readdirSync(sandbox.dir, { recursive: true }).some((path) => path.includes(incarnation));
  } catch (error) {
    // A folder was removed while it was being listed.
    if (error.code === 'ENOENT') return true;
    throw error;
  }
}

/** Runs an app that ends in its own way, and gives the session of its terminal. */
async function sessionOf(spawnArguments, ending) {
  const source = `import { writeSync } from 'node:fs';
    const it = pty.spawn(${spawnArguments});
    writeSync(1, JSON.stringify(it.session));
    ${ending}`;
  return JSON.parse((await sandbox.script(source).catch((error) => error)).stdout);
}

test('it is deleted after its exit, while one with a key is kept', async () => {
  const client = sandbox.client();
  const [keyed, keyless] = ['kept', undefined].map((key) => client.spawn('sh', ['-c', 'echo secret; read _'], { key }));
  for (const [terminal, seen] of [keyed, keyless].map((it) => [it, watch(it)])) {
    await seen.has('secret');
    await until('it was journaled', () => hasFiles(terminal.session.incarnation));
    terminal.write('\r');
    await seen.exited();
  }
  await assertDeleted(keyless.session);
  assert.match((await client.call('session.read', { session: 'app/kept' })).text, /secret/);
});

test('it is kept until a paused terminal has all its output', async () => {
  const client = sandbox.client();
  const terminal = client.spawn('sh', ['-c', 'seq 17000; exit 3']);
  const seen = watch(terminal);
  terminal.pause();
  await until('the program ended', () => !isRunning(terminal.pid));
  terminal.resume();
  assert.equal((await seen.exited()).exitCode, 3);
  assert.ok(seen.text === numbers(17_000));
  await assertDeleted(terminal.session);
});

for (const [how, ending] of [
  ['exits from onExit', 'it.onData(() => it.write("\\x04")); it.onExit(() => process.exit(0))'],
  ['kills it and exits', 'it.onData(() => { it.kill(); process.exit(0); })'],
  ['kills it and exits before the attach', 'it.kill(); process.exit(0)'],
  ['kills it and disconnects', 'it.onData(() => { it.kill(); pty.disconnect(); })'],
]) {
  test(`it is deleted if its app ${how}`, async () => {
    await assertDeleted(await sessionOf(CAT, ending));
  });
}

test('it is deleted if it ends after its app was killed', async () => {
  const ending = `const client = pty.connect();
    while ((await client.call('session.get', { session: it.session.id })).views.length > 0);
    process.kill(process.pid, 'SIGKILL');`;
  const session = await sessionOf(CAT, ending);
  await until('it was closed', async () => (await sandbox.cli('show', session.id)).closed);
  await sandbox.client().call('session.send', { session: session.id, text: '\x04' });
  await assertDeleted(session);
});

test('it is kept for another app that has a view of it', async () => {
  const client = sandbox.client();
  const terminal = client.spawn('cat');
  const { id } = terminal.session;
  await client.call('session.open', { session: id, app: 'other' });
  terminal.write('\x04');
  await watch(terminal).exited();
  await client.disconnect();
  const { closed, liveness } = await sandbox.cli('show', id);
  assert.deepEqual([closed, liveness], [false, 'exited']);
});

test('tidying up does not start a control that was stopped on purpose', async (t) => {
  const own = new Sandbox(t);
  await own.script(`import { execSync } from 'node:child_process';
    const client = pty.configure({ app: 'app' });
    const it = pty.spawn('cat');
    while ((await client.call('session.get', { session: it.session.id })).views.length > 0);
    await client.call('session.list', {});
    execSync('ptykeep control stop');
    it.onExit(() => process.exit(0));
    it.write('\\x04');`);
  assert.equal((await own.cli('status')).control, null);
});
