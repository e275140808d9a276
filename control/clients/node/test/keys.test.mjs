// Finding a terminal again, and the ways of letting go of one.

import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, readdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { setImmediate } from 'node:timers/promises';

import { EXECUTABLE, PACKAGE, Sandbox, isRunning, run, startDisownedJob, until, watch } from './rig.mjs';

const sandbox = new Sandbox({ after });
const CAT = ['-c', 'echo ready; exec cat'];
const show = (terminal) => sandbox.cli('show', terminal.session.id);
const becomes = (terminal, what, test) => until(what, async () => test(await show(terminal)));

async function ready(client, key, args = CAT, options = {}) {
  const terminal = client.spawn('sh', args, { key, ...options });
  const seen = watch(terminal);
  await seen.has('ready');
  return [terminal, seen];
}

test('the same key gives the same terminal, repainted first and at its size', async () => {
  const before = sandbox.client();
  const [first, seen] = await ready(before, 'same', CAT, { cols: 100, rows: 30 });
  assert.deepEqual([first.isNew, first.session.name, seen.repaints], [true, 'app/same', []]);
  first.write('written just before\r');
  await before.disconnect();

  const second = sandbox.client().spawn('another', ['program'], { key: 'same' });
  const again = watch(second);
  await again.has('written just before');
  assert.deepEqual([second.pid, second.isNew, second.cols], [first.pid, false, 100]);
  assert.deepEqual(again.repaints, [{ cols: 100, rows: 30 }]);
  assert.ok(again.chunks[0].startsWith('\x1bc') && again.chunks[0].includes('ready'));
  assert.deepEqual(
    (await show(second)).views.map(({ app, key }) => [app, key]),
    [['app', 'same']],
  );
  assert.notEqual(sandbox.client({ app: 'other' }).spawn('cat', [], { key: 'same' }).pid, first.pid);
});

test('a program that ended meanwhile repaints and exits, and only restart runs it again', async () => {
  const client = sandbox.client();
  const args = ['-c', 'echo ready; read a; echo "last $a"; exit 5'];
  const [first] = await ready(client, 'ended', args);
  await first.detach();
  await client.call('session.send', { session: 'app/ended', text: 'words\r' });
  await client.call('session.wait', { session: 'app/ended', until: 'exit' });
  for (let time = 0; time < 2; time++) {
    const found = client.spawn('sh', args, { key: 'ended' });
    const seen = watch(found);
    assert.deepEqual(await seen.exited(), { exitCode: 5, signal: 0, cause: 'reported' });
    assert.deepEqual([seen.text.includes('last words'), found.isNew], [true, false]);
  }
  const [restarted, seen] = await ready(client, 'ended', args, { restart: true });
  assert.deepEqual([restarted.isNew, restarted.session.id], [true, first.session.id]);
  await seen.has('Hready\r\n');
  assert.deepEqual(seen.text.match(/ready|last words/g), ['ready', 'last words', 'ready']);
  assert.equal(client.spawn('sh', args, { key: 'ended', restart: true }).pid, restarted.pid);
});

test('open and attach hold everything back until there is a listener', async () => {
  const client = sandbox.client();
  const terminal = await client.open('sh', ['-c', 'echo brief'], { key: 'brief' });
  await client.call('session.wait', { session: 'app/brief', until: 'exit' });
  const seen = watch(terminal);
  await seen.exited();
  assert.equal(seen.text, 'brief\r\n');
  await assert.rejects(client.attach('app/none'), { name: 'PtykeepError', code: 'not-found' });
});

test("a read-only terminal follows another app's session, and changes nothing", async () => {
  const [owner, seen] = await ready(sandbox.client(), 'watched');
  const watcher = await sandbox.client({ app: 'other' }).attach('app/watched', { readOnly: true, cols: 20, rows: 5 });
  const [watched, sizes] = [watch(watcher), []];
  watcher.onResize((size) => sizes.push(size));
  await watched.has('ready');
  watcher.write('never\r');
  watcher.resize(30, 6);
  owner.resize(90, 25);
  owner.write('typed\r');
  await Promise.all([watched.has('typed'), seen.has('typed')]);
  assert.deepEqual([sizes, watcher.cols], [[{ cols: 90, rows: 25, driver: false }], 90]);
  assert.deepEqual([seen.text.includes('never'), (await show(owner)).views.length], [false, 1]);
});

test('detach keeps a session open, and kill and close then do nothing', async () => {
  const client = sandbox.client();
  const [terminal] = await ready(client, 'detached');
  void terminal.detach();
  terminal.kill();
  await terminal.close();
  await client.disconnect();
  await becomes(terminal, 'it had no client', ({ clients }) => clients === 0);
  const { closed, liveness } = await show(terminal);
  assert.deepEqual([closed, liveness], [false, 'live']);
});

test('close starts the undo window, and opening the key undoes it even at once', async () => {
  const client = sandbox.client();
  const [first] = await ready(client, 'closed');
  await first.close();
  await becomes(first, 'it was closed', ({ closed, reap_in_ms }) => closed && reap_in_ms > 0);
  const [second] = await ready(client, 'closed');
  const closing = second.close();
  const [third] = await ready(client, 'closed');
  await closing;
  const { closed, views } = await show(third);
  assert.deepEqual([third.pid, closed, views.length], [first.pid, false, 1]);
});

test('opening a key gives its view back, though a watcher has kept the session from closing', async () => {
  const client = sandbox.client();
  let [terminal] = await ready(client, 'viewed');
  await watch(await client.attach('app/viewed', { readOnly: true })).has('ready');
  for (const method of ['spawn', 'open']) {
    await terminal.close();
    terminal = await client[method]('sh', CAT, { key: 'viewed' });
    assert.deepEqual(
      (await show(terminal)).views.map(({ key }) => key),
      ['viewed'],
    );
  }
});

for (const signal of [undefined, 'SIGTERM']) {
  for (const method of ['spawn', 'open']) {
    test(`after kill(${signal ?? ''}), ${method} gives a new terminal for the key, even at once`, async () => {
      const [client, key] = [sandbox.client(), `killed ${signal} ${method}`];
      const [first, seen] = await ready(client, key);
      first.kill(signal);
      const second = await client[method]('sh', CAT, { key });
      const again = watch(second);
      await Promise.all([seen.exited(), again.has('ready')]);
      second.kill(signal);
      await again.exited();
      const [third] = await ready(client, key);
      assert.deepEqual([second.isNew, third.isNew, isRunning(first.pid)], [true, true, false]);
    });
  }
}

for (const signal of [undefined, 'SIGTERM']) {
  test(`after kill(${signal ?? ''}), the key is free though the program ignores that, and nothing else ends`, async () => {
    const [client, key] = [sandbox.client(), `stubborn ${signal}`];
    const first = client.spawn('bash', ['--norc'], { key });
    const seen = watch(first);
    first.write('trap "" HUP\r');
    const job = await startDisownedJob(first, seen, sandbox.root);
    first.kill(signal);
    const [second] = await ready(client, key);
    first.write('echo $((6 * 7))th\r');
    await seen.has('42th');
    assert.deepEqual([second.isNew, isRunning(job)], [true, true]);
    first.kill('SIGKILL');
    await seen.exited();
    assert.equal((await show(second)).closed, false);
  });
}

test('a kill just before the process exits frees the key of a program that ignores it', async () => {
  await sandbox.script(`pty.configure({ app: 'app' });
    const it = pty.spawn('sh', ['-c', 'trap "" HUP; echo ready; cat'], { key: 'ignored' });
    it.onData(() => { it.kill(); process.exit(0); });`);
  assert.ok((await ready(sandbox.client(), 'ignored'))[0].isNew);
});

test('a start that fails leaves its key free, and open rejects', async () => {
  const client = sandbox.client();
  const seen = watch(client.spawn('no-such-program', [], { key: 'failed' }));
  assert.equal((await seen.exited()).exitCode, 1);
  assert.match(seen.text, /no-such-program/);
  await assert.rejects(client.open('no-such-program', [], { key: 'failed' }), { code: 'failed', field: 'command' });
  await assert.rejects(client.open('sh', [], { cwd: '/no-such-directory' }), { code: 'failed', field: 'cwd' });
  assert.ok((await ready(client, 'failed'))[0].isNew);
});

test('kill or close frees the key of a program that has exited', async () => {
  const client = sandbox.client();
  for (const act of ['kill', 'close', 'detach']) {
    const terminal = client.spawn('true', [], { key: 'freed' });
    assert.ok(terminal.isNew, act);
    await watch(terminal).exited();
    terminal[act]();
  }
  assert.equal(client.spawn('true', [], { key: 'freed' }).isNew, false);
});

test('a kill just before the process exits counts, unless it has disconnected', async () => {
  const source = (key, first) => `pty.configure({ app: 'app' });
    const it = pty.spawn('cat', [], { key: '${key}' }); ${first}; it.kill(); process.exit(0)`;
  await sandbox.script(source('quit', ''));
  await sandbox.script(source('kept', 'pty.disconnect()'));
  assert.equal((await sandbox.cli('show', 'app/quit')).liveness, 'exited');
  assert.equal((await sandbox.cli('show', 'app/kept')).liveness, 'live');
});

test('a disconnected client finishes an earlier kill, and refuses more', async () => {
  const client = sandbox.client();
  const [terminal, seen] = await ready(client, 'earlier');
  terminal.kill();
  await client.disconnect();
  assert.deepEqual([isRunning(terminal.pid), seen.exit], [false, undefined]);
  assert.throws(() => client.spawn('cat'), /disconnected/);
  await assert.rejects(client.call('session.list', {}), /disconnected/);
});

test('an exit that a pause has held back does not fire after a disconnect', async () => {
  const { stdout } = await sandbox.script(`const it = pty.spawn('echo', ['held']);
    it.pause();
    it.onData(console.log);
    it.onExit(console.log);
    process.once('beforeExit', () => pty.disconnect().then(() => (it.resume(), console.log('resumed'))));`);
  assert.equal(stdout, 'resumed\n');
});

test('a close that fails is a warning, and rejects only for whoever waits', async (t) => {
  const { stdout, stderr } = await new Sandbox(t).script(`import { execSync } from 'node:child_process';
    pty.configure({ app: 'app' });
    const [first, second] = ['a', 'b'].map((key) => pty.spawn('cat', [], { key }));
    execSync('ptykeep control stop && mv "$PTYKEEP_DIR/bin" "$PTYKEEP_DIR/away"');
    const { PATH } = process.env;
    process.env.PATH = '/nowhere';
    first.close();
    await second.close().catch(({ code }) => console.log(code));
    process.env.PATH = PATH;
    execSync('mv "$PTYKEEP_DIR/away" "$PTYKEEP_DIR/bin"');`);
  assert.equal(stdout, 'failed\n');
  assert.match(stderr, /cannot run ptykeep/);
});

for (const key of [undefined, null]) {
  test(`a terminal whose key is ${key} is kept only while it is attached`, async () => {
    const client = sandbox.client();
    const [terminal] = await ready(client, key);
    await becomes(terminal, 'it had no view', ({ views }) => views.length === 0);
    assert.equal((await show(terminal)).closed, false);
    await client.disconnect();
    await becomes(terminal, 'it was closed', ({ closed, liveness }) => closed && liveness === 'live');
  });
}

test('a terminal without a key is closed if a disconnect overtakes its open', async () => {
  const client = sandbox.client({ app: 'overtaken' });
  const refused = assert.rejects(client.open('cat'), /disconnected/);
  await setImmediate();
  await Promise.all([refused, client.disconnect()]);
  const sessions = await sandbox.client().call('session.list', { app: 'overtaken', all: true });
  assert.deepEqual(
    sessions.map(({ closed }) => closed),
    [true],
  );
});

test("somebody else's detach is no exit", async () => {
  const [terminal, seen] = await ready(sandbox.client(), 'taken');
  await sandbox.cli('detach', 'app/taken');
  assert.deepEqual(await until('it was detached', () => seen.detach), {});
  assert.deepEqual([seen.exit, isRunning(terminal.pid)], [undefined, true]);
});

test("a write does not hide somebody else's detach that has yet to be read", async () => {
  const [terminal, seen] = await ready(sandbox.client(), 'unread');
  execFileSync(EXECUTABLE, ['detach', 'app/unread'], { env: sandbox.env });
  terminal.write('late');
  assert.deepEqual(await until('it was detached', () => seen.detach), {});
});

test('a lost session exits without a code, and is restored with storedEnv but never with env', async (t) => {
  const own = new Sandbox(t);
  const args = ['-c', 'echo "ready $STORED,${SECRET:+set},$LATER."; exec cat'];
  const env = { PATH: process.env.PATH };
  const options = { env: { ...env, SECRET: 'hunter2hunter2' }, storedEnv: { STORED: 'stored-value' } };
  const [first, seen] = await ready(own.client(), 'lost', args, options);
  await seen.has('stored-value,set,.');
  await own.cli('read', 'app/lost');
  await own.loseAll();
  assert.deepEqual(await seen.exited(), { exitCode: -1, signal: 0, cause: 'host-lost' });

  const [second, again] = await ready(own.client(), 'lost', ['-c', 'other'], { env: { ...env, LATER: 'later' } });
  await again.has('stored-value,,later.');
  assert.deepEqual([second.session.id, second.isNew], [first.session.id, false]);
  const files = readdirSync(own.dir, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const stored = Buffer.concat(files.map((file) => readFileSync(join(file.parentPath, file.name))));
  assert.deepEqual([stored.includes('stored-value'), stored.includes('hunter2hunter2')], [true, false]);
});

test('an app is named by its package.json, and one without a name can have no keys', async () => {
  const project = join(sandbox.root, 'project');
  mkdirSync(join(project, 'node_modules'), { recursive: true });
  symlinkSync(PACKAGE, join(project, 'node_modules/ptykeep'));
  writeFileSync(
    join(project, 'main.js'),
    `console.log(require('ptykeep').spawn('true', [], { key: 'k' }).session.name)`,
  );
  const start = () => run(process.execPath, [join(project, 'main.js')], { env: sandbox.env });
  await assert.rejects(start(), /this app has no name/);
  writeFileSync(join(project, 'package.json'), '{"name": "@acme/ide"}');
  assert.equal((await start()).stdout, '@acme/ide/k\n');
});

test('an agent takes its prompt, place and labels, and its conversation runs once', async (t) => {
  const own = new Sandbox(t);
  const command = JSON.stringify(['sh', '-c', 'echo "ready $*."; exec cat', 'sh', '{conversation}']);
  own.configure(`[agents.mine]\nstart = ${command}\nresume = ${command}\n`);
  const client = own.client();
  const [parent] = await ready(client, 'parent');
  const place = { workspace: 'w', project: 'p', labels: { a: 'b' }, parent: parent.session.id };
  const [agent, seen] = await ready(client, 'agent', ['--flag'], { agent: 'mine', prompt: 'plan', ...place });
  const { workspace, project, labels, parent: parentId, agent: running } = agent.session;
  await seen.has(`ready ${running.conversation} --flag -- plan.`);
  assert.deepEqual({ workspace, project, labels, parent: parentId }, place);
  const again = client.spawn('', [], { key: 'again', agent: 'mine', conversation: running.conversation });
  assert.deepEqual([again.pid, again.isNew], [agent.pid, false]);
});

test('bad options get a clear error, and start nothing', async () => {
  const client = sandbox.client({ app: 'bad' });
  for (const [options, error] of [
    [{ key: '' }, /cannot be empty/],
    [{ key: 'a\nb' }, /control character/],
    [{ key: 'k'.repeat(300) }, /255 bytes/],
    [{ key: 7 }, /key must be a string/],
    [{ encoding: 'klingon' }, /no encoding "klingon"/],
    [{ env: { 'A=B': 'c' } }, /bad environment variable/],
    [{ uid: process.getuid() + 1 }, { code: 'unsupported' }],
  ]) {
    assert.throws(() => client.spawn('cat', [], options), error);
    await assert.rejects(client.open('cat', [], options), error);
  }
  assert.deepEqual(await client.call('session.list', { app: 'bad', all: true }), []);
});

test("a listener's exception is uncaught, and costs no output", async () => {
  const { stdout } = await sandbox.script(`let [text, caught] = ['', 0];
    process.on('uncaughtException', () => caught++).on('exit', () => console.log(text.length, caught > 0));
    pty.spawn('seq', ['100000']).onData((data) => { text += data; throw new Error(); });`);
  assert.equal(stdout, '688895 true\n');
});
