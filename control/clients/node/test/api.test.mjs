// Calls, events, status, and the helpers for a restore and an update.

import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import { connect } from 'ptykeep';

import { BIN, EXECUTABLE, Sandbox, run, until, watch } from './rig.mjs';

const CAT = { command: ['/bin/cat'] };
const typesOf = (batch) => batch.value.events.map(({ type }) => type);

test('calls take effect once while control is killed again and again', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  const states = [];
  client.onConnection((connected) => states.push(connected));
  const made = [];
  for (let round = 0; round < 3; round++) {
    const { control } = await client.call('control.status', {});
    const calls = Array.from({ length: 8 }, () => client.call('session.new', CAT));
    await Promise.race(calls);
    process.kill(control.pid, 'SIGKILL');
    made.push(...(await Promise.all(calls)));
    await until(
      'another control answered',
      async () => (await client.call('control.status', {})).control.pid !== control.pid,
    );
  }
  const ids = (sessions) => sessions.map(({ id }) => id).sort();
  assert.deepEqual(ids(await client.call('session.list', { all: true })), ids(made));
  assert.deepEqual(states, [true, false, true, false, true, false, true]);
});

test('errors have their codes, and the connection goes on', async (t) => {
  const client = new Sandbox(t).client();
  await assert.rejects(client.call('session.get', { session: 'none' }), { name: 'PtykeepError', code: 'not-found' });
  await assert.rejects(client.call('session.get', {}), { code: 'bad-input', message: /session/ });
  await assert.rejects(client.call('no.such', {}), { code: 'unsupported' });
  await assert.rejects(client.call('session.send', { session: 'a', text: 'x'.repeat(17 << 20) }), /over 16 MiB/);
  const { id } = await client.call('session.new', CAT);
  const warned = new Promise((resolve) => process.once('warning', resolve));
  await client.call('session.get', { session: id, weather: 'fine' });
  assert.match((await warned).message, /`weather`/);
  const wait = (options) => client.call('session.wait', { session: id, until: 'exit' }, options);
  await assert.rejects(wait({ timeoutMs: 20 }), { code: 'timeout' });
  await assert.rejects(wait({ signal: AbortSignal.timeout(20) }), { name: 'TimeoutError' });
  const waiting = assert.rejects(wait(), /disconnected/);
  await client.disconnect();
  await waiting;
});

test('an idle client keeps no process running', async (t) => {
  const { stdout } = await new Sandbox(t).script(`console.log(await pty.connect().call('session.list', {}))`);
  assert.equal(stdout, '[]\n');
});

test('events are filtered by session and type, and a mistyped type is refused', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  for (const name of ['a', 'b']) await sandbox.cli('new', name, '--', 'cat');
  await sandbox.cli('rename', 'a', 'c');
  const filtered = client.events({ since: 0, session: 'a', types: ['started', 'renamed'] });
  assert.deepEqual(typesOf(await filtered.next()), ['started', 'renamed']);
  await assert.rejects(client.events({ types: ['exit'] }).next(), { code: 'bad-input' });
});

test('events resume by seq through a stop of control, which they do not undo', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  const events = client.events();
  const first = (await events.next()).value;
  assert.deepEqual([first.events, first.relist], [[], true]);
  const next = events.next();
  await sandbox.cli('control', 'stop');
  await until('the client noticed', () => !client.connected);
  await assert.rejects(client.call('session.list', {}, { start: false, timeoutMs: 300 }), { code: 'timeout' });
  assert.equal((await client.status()).control, null);

  await sandbox.cli('new', 'a', '--', 'cat');
  await sandbox.cli('rename', 'a', 'b');
  const batches = [await next];
  while (!typesOf(batches.at(-1)).includes('renamed')) batches.push(await events.next());
  const seqs = batches.flatMap(({ value }) => value.events.map(({ seq }) => seq));
  assert.deepEqual(
    seqs,
    seqs.map((_, at) => first.seq + 1 + at),
  );
  assert.ok(!batches.some(({ value }) => value.relist));

  assert.deepEqual(typesOf(await client.events({ since: seqs.at(-2) }).next()), ['renamed']);
  assert.equal((await client.events({ since: 1e6 }).next()).value.relist, true);
  assert.ok((await client.events({ since: seqs.at(-1), signal: AbortSignal.timeout(20) }).next()).done);
  const last = events.next();
  await client.disconnect();
  assert.ok((await last).done);
});

test('a subscriber that is slower than the log is told to take a fresh listing', async (t) => {
  const client = new Sandbox(t).client();
  const { id } = await client.call('session.new', CAT);
  const events = client.events();
  const { seq } = (await events.next()).value;
  const label = (at) =>
    client.call('session.label', { session: id, labels: { at: String(at) } }, { timeoutMs: 60_000 });
  await Promise.all(Array.from({ length: 11_000 }, (_, at) => label(at)));
  const { value } = await events.next();
  assert.ok(value.relist && value.events[0].seq > seq + 1 && value.events.length <= 1000);
  assert.equal((await events.next()).value.relist, false);
});

test('status starts nothing, and a missing executable is named', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client({ executable: join(sandbox.root, 'missing') });
  assert.deepEqual(await client.status(), {
    control: null,
    hosts: [],
    protected: false,
    warnings: [],
    typed_warnings: [],
  });
  assert.throws(() => client.spawn('cat'), /cannot run .*missing.*`executable`/);
  await assert.rejects(client.call('session.list', {}), /cannot run .*missing/);
  assert.equal(existsSync(sandbox.dir), false);

  await sandbox.cli('control', 'start');
  await sandbox.cli('control', 'stop');
  assert.ok(client.spawn('cat').pid > 0, "the installation's own copy is enough");
});

test('the default directory is that of the CLI', async (t) => {
  const sandbox = new Sandbox(t);
  process.env.XDG_STATE_HOME = sandbox.root;
  const { dir } = connect();
  await run(EXECUTABLE, ['control', 'start']);
  delete process.env.XDG_STATE_HOME;
  const parent = join(sandbox.root, 'ptykeep');
  sandbox.env.PTYKEEP_DIR = join(parent, readdirSync(parent)[0]);
  assert.equal(dir, sandbox.env.PTYKEEP_DIR);
  assert.ok(connect().dir.startsWith(join(process.env.HOME, '.local/state/ptykeep/m_')));
});

test("a directory too long for a socket's address works, and so does an executable in an asar archive", async (t) => {
  const sandbox = new Sandbox(t, 'é'.repeat(100));
  mkdirSync(join(sandbox.root, 'app.asar.unpacked'));
  symlinkSync(BIN, join(sandbox.root, 'app.asar.unpacked/bin'));
  const client = sandbox.client({ executable: join(sandbox.root, 'app.asar/bin/ptykeep') });
  await watch(await client.open('sh', ['-c', 'echo reached; cat'])).has('reached');
});

test('executables that can only be read in an asar archive are copied out', async (t) => {
  const sandbox = new Sandbox(t);
  const folder = join(sandbox.root, 'app.asar/bin');
  mkdirSync(folder, { recursive: true });
  for (const name of ['ptykeep', 'ptykeep-host']) {
    writeFileSync(join(folder, name), readFileSync(join(BIN, name)), { mode: 0o400 });
  }
  const client = sandbox.client({ executable: join(folder, 'ptykeep') });
  await watch(await client.open('sh', ['-c', 'echo reached; cat'])).has('reached');
});

test('a restore applies its inventory inside the barrier, and one that fails drops nothing', async (t) => {
  const sandbox = new Sandbox(t);
  const client = sandbox.client();
  const listing = (...keys) => [{ name: 'w', views: keys.map((key) => ({ key })) }];
  const reopen =
    (...keys) =>
    () => {
      for (const key of keys) client.spawn('cat', [], { key }).detach();
      return listing(...keys);
    };
  const { kept, as_of } = await client.restore(reopen('a', 'b'));
  assert.deepEqual(kept, ['a', 'b']);
  await client.spawn('cat', [], { key: 'unsaved' }).detach();
  assert.deepEqual((await client.restore(reopen('a'), { asOf: as_of })).dropped, ['b']);

  const { next: since } = await client.call('events.list', {});
  const failing = (known) => {
    assert.deepEqual(known.workspaces.flatMap(({ views }) => views.map(({ key }) => key)).sort(), ['a', 'unsaved']);
    throw new Error('the layout is unreadable');
  };
  await assert.rejects(client.restore(failing), /the layout is unreadable/);
  const { events } = await client.call('events.list', { since });
  const types = events.map(({ type }) => type).filter((type) => type !== 'closed');
  assert.deepEqual(types, ['barrier-began', 'reaping-withheld', 'barrier-ended']);
  assert.deepEqual((await client.restore(reopen('a'))).dropped, ['unsaved']);
});

test("upgrade brings both daemons up to the app's executables, and never down", async (t) => {
  const sandbox = new Sandbox(t);
  const old = sandbox.client();
  const terminal = old.spawn('cat', [], { key: 'a' });
  const seen = watch(terminal);
  const updated = sandbox.client({ executable: sandbox.release(7) });
  const majors = async () => {
    const { control, hosts } = await old.status();
    return [control, ...hosts].map(({ version }) => version.startsWith('7.'));
  };
  assert.equal((await updated.upgrade({ dryRun: true })).control.replaced, true);
  assert.deepEqual(await majors(), [false, false]);
  await updated.upgrade();
  const { control, host } = await old.upgrade();
  assert.deepEqual([control.replaced, host.replaced, await majors()], [false, false, [true, true]]);
  terminal.write('after\r');
  await seen.has('after');

  sandbox.configure('not toml');
  await assert.rejects(updated.upgrade(), { code: 'bad-input', message: /config\.toml/ });
});
