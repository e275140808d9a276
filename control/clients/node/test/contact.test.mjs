// A terminal while its daemons are killed, stopped or upgraded, and while its own reader falls behind.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import { LONG_PAUSE_MS, Sandbox, isRunning, numbers, until, watch } from './rig.mjs';

async function start(sandbox, script, options) {
  const terminal = sandbox
    .client()
    .spawn('sh', ['-c', `stty -echo; printf ready; ${script}`], { key: 'a', ...options });
  const seen = watch(terminal);
  await seen.has('ready');
  seen.text = '';
  return [terminal, seen];
}

/** Pauses a terminal whose program is about to print so many lines, and gives the file that it makes afterwards. */
async function pauseBefore(sandbox, lines, options) {
  sandbox.configure('ring_size = "256KiB"\n');
  const mark = join(sandbox.root, 'printed');
  const [terminal, seen] = await start(sandbox, `read _; seq ${lines}; : >'${mark}'; read _; exit 3`, options);
  terminal.pause();
  return [terminal, seen, mark];
}

/** Pauses a terminal until its program has printed so many lines past it. Another client drives meanwhile. */
async function fallBehind(sandbox, lines, meanwhile) {
  const [terminal, seen, mark] = await pauseBefore(sandbox, lines);
  const driver = await sandbox.clients[0].attach('app/a');
  await watch(driver).has('ready');
  await meanwhile?.();
  driver.write('\r');
  await until('the program went on', () => existsSync(mark));
  await driver.detach();
  assert.equal(seen.text, '');
  return [terminal, seen];
}

/** Lets the program of a paused terminal print, until the terminal has more than it has room for. */
async function fill(sandbox, terminal) {
  terminal.write('\r');
  await until('it had printed', async () => (await sandbox.cli('show', 'app/a')).offset > 128 << 10);
}

describe('contact', { concurrency: true }, () => {
  test('no byte is lost or repeated, either way, through upgrades and kills of control', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await start(sandbox, 'exec cat');
    let written = 0;
    const typist = setInterval(() => terminal.write(`${++written}\r`), 1);
    t.after(() => clearInterval(typist));
    for (let round = 0; round < 2; round++) {
      await sandbox.client().upgrade({ host: true });
      await sandbox.signal('SIGKILL', 'control');
      await sandbox.isProtected();
    }
    clearInterval(typist);
    terminal.write('end\r');
    await seen.has('end\r\n');
    assert.equal(seen.text, `${numbers(written)}end\r\n`);
    assert.deepEqual([seen.repaints, seen.gaps, seen.exit], [[], [], undefined]);
  });

  test("a flood comes whole through the host's kills", async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await start(sandbox, 'while read _; do seq 200000; done');
    for (let round = 1; round <= 3; round++) {
      await sandbox.isProtected();
      const { hosts } = await sandbox.cli('status');
      const killer = terminal.onData(() => {
        killer.dispose();
        process.kill(hosts.at(-1).pid, 'SIGKILL');
      });
      terminal.write('\r');
      await until('the flood came', () => seen.text.length >= round * 1_488_895);
    }
    assert.ok(seen.text === numbers(200_000).repeat(3));
    assert.deepEqual([seen.repaints, seen.exit], [[], undefined]);
  });

  test('a host that hangs is lost contact and no exit, and input waits for it', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await start(sandbox, 'exec cat');
    const [host] = await sandbox.signal('SIGSTOP', 'host');
    terminal.write('waited\r');
    await until('contact was lost', () => seen.contact.length > 0);
    const losses = [];
    terminal.onInputLost((loss) => losses.push(loss));
    terminal.write(Buffer.alloc(64 << 20));
    assert.equal(terminal.inContact, false);
    process.kill(host, 'SIGCONT');
    await seen.has('waited');
    assert.deepEqual([seen.contact, seen.text, seen.exit], [[false, true], 'waited\r\n', undefined]);
    assert.deepEqual(losses, [{ bytes: 64 << 20, reason: 'overflow' }]);
  });

  test('input that is not echoed is no lost contact', async (t) => {
    const [terminal, seen] = await start(new Sandbox(t), 'read _; sleep 2.5; echo done; cat');
    terminal.write('\r');
    await seen.has('done');
    assert.deepEqual(seen.contact, []);
  });

  test('a dead host is no exit while control cannot say, and the terminal comes back by itself', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await start(sandbox, 'exec cat');
    await sandbox.isProtected();
    const { hosts } = await sandbox.cli('status');
    const [control] = await sandbox.signal('SIGSTOP', 'control');
    await sandbox.killHostAndStandby(hosts[0]);
    await until('contact was lost', () => seen.contact.length > 0);
    terminal.write('later\r');
    process.kill(control, 'SIGCONT');
    await seen.has('later');
    assert.deepEqual([seen.contact, seen.exit, isRunning(terminal.pid)], [[false, true], undefined, true]);
  });

  test('a terminal whose program was replaced behind its back exits, and cannot kill the new one', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await fallBehind(sandbox, 400_000);
    terminal.write('\r');
    const client = sandbox.client();
    await client.call('session.wait', { session: 'app/a', until: 'exit' });
    const successor = client.spawn('cat', [], { key: 'a', restart: true });
    terminal.kill();
    terminal.resume();
    // It gets the true code only if it has caught up with its output before it hears of the successor.
    assert.ok([3, -1].includes((await seen.exited()).exitCode));
    await sandbox.clients[0].disconnect();
    assert.equal((await sandbox.cli('show', 'app/a')).pid, successor.pid);
  });

  test('after a long pause every byte comes from the journal, and then the exit', async (t) => {
    const [terminal, seen] = await fallBehind(new Sandbox(t), 400_000);
    terminal.write('\r');
    await until('the program ended', () => !isRunning(terminal.pid));
    assert.equal(seen.exit, undefined);
    terminal.resume();
    assert.equal((await seen.exited()).exitCode, 3);
    assert.ok(seen.text === numbers(400_000));
  });

  test('a detach that comes while it catches up is not missed', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await fallBehind(sandbox, 700_000);
    // Only the journal has what lies this far in, and more than one piece of it follows.
    const pauser = terminal.onData(() => {
      if (seen.text.length < 1 << 20) return;
      pauser.dispose();
      terminal.pause();
    });
    terminal.resume();
    await until('it was catching up', () => seen.text.length >= 1 << 20);
    await sandbox.cli('detach', 'app/a');
    await until('the host hung up', async () => (await sandbox.cli('show', 'app/a')).clients === 0);
    terminal.resume();
    assert.deepEqual(await until('it was detached', () => seen.detach), {});
    assert.ok(numbers(700_000).startsWith(seen.text));
    assert.equal((await sandbox.cli('show', 'app/a')).clients, 0);
  });

  test("a pause holds the program through the host's upgrade and its kill", async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen, mark] = await pauseBefore(sandbox, 400_000);
    await fill(sandbox, terminal);
    await sandbox.client().upgrade({ host: true });
    await sandbox.isProtected();
    await sandbox.signal('SIGKILL', 'host');
    await sleep(LONG_PAUSE_MS);
    assert.equal(existsSync(mark), false);
    terminal.resume();
    await seen.has('400000\r\n');
    assert.ok(seen.text === numbers(400_000));
  });

  test('a paused app that hangs holds its program no longer', async (t) => {
    const sandbox = new Sandbox(t);
    const mark = join(sandbox.root, 'printed');
    const { stdout } = await sandbox.script(`import { existsSync } from 'node:fs';
      const client = pty.configure({ app: 'app' });
      const it = pty.spawn('sh', ['-c', 'seq 400000; : >"$0"; read _', '${mark}'], { key: 'a' });
      it.pause();
      while ((await client.call('session.get', { session: 'app/a' })).offset < 128 << 10);
      while (!existsSync('${mark}')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      console.log('it went on');
      await pty.disconnect();`);
    assert.equal(stdout, 'it went on\n');
  });

  test('a terminal that nobody listens to does not hold its program', async (t) => {
    const client = new Sandbox(t).client();
    await client.open('seq', ['400000'], { key: 'a' });
    assert.ok((await client.call('session.wait', { session: 'app/a', until: 'exit', timeout_ms: 30_000 })).happened);
  });

  test("a pause holds up neither somebody else's kill nor their detach", async (t) => {
    for (const command of ['kill', 'detach']) {
      const sandbox = new Sandbox(t);
      const [terminal, seen] = await pauseBefore(sandbox, 400_000);
      await fill(sandbox, terminal);
      await sandbox.cli(command, 'app/a');
      terminal.resume();
      if (command === 'kill') assert.equal((await seen.exited()).signal, 1);
      else assert.deepEqual(await until('it was detached', () => seen.detach), {});
      assert.ok(numbers(400_000).startsWith(seen.text));
    }
  });

  test('one that is not lossless lets its program go on, and is repainted', async (t) => {
    const [terminal, seen, mark] = await pauseBefore(new Sandbox(t), 400_000, { lossless: false });
    terminal.write('\r');
    await until('the program went on', () => existsSync(mark));
    terminal.resume();
    await seen.has('400000');
    assert.deepEqual([seen.gaps.length, seen.repaints.length], [1, 1]);
    // What came before the gap is all that the client and the socket had held.
    assert.ok(seen.text.indexOf('\x1bc') < 1 << 20);
    terminal.write('\r');
    assert.equal((await seen.exited()).exitCode, 3);
  });

  test('with control stopped it works on, reports the gap, and does not start control', async (t) => {
    const sandbox = new Sandbox(t);
    const [terminal, seen] = await fallBehind(sandbox, 400_000, () => sandbox.cli('control', 'stop'));
    terminal.resume();
    await seen.has('400000\r\n');
    assert.deepEqual([seen.text.length + seen.gaps[0], seen.repaints], [numbers(400_000).length, []]);
    assert.equal((await sandbox.cli('status')).control, null);
  });
});
