// One suite for node-pty and for this package. docs/node.md lists each difference that is allowed for here.

import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { existsSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

import * as nodePty from 'node-pty';
import * as ptykeep from 'ptykeep';

import {
  EXECUTABLE,
  LONG_PAUSE_MS,
  PACKAGE,
  Sandbox,
  emulate,
  isRunning,
  numbers,
  run,
  startDisownedJob,
  until,
  watch,
} from './rig.mjs';

const sandbox = new Sandbox({ after });
sandbox.clients.push(ptykeep.configure({ app: 'app', dir: sandbox.dir, executable: EXECUTABLE }));

for (const [library, pty] of Object.entries({ 'node-pty': nodePty, ptykeep })) {
  const isOurs = pty === ptykeep;

  function start(t, script, options = {}) {
    const terminal = pty.spawn('sh', ['-c', script], options);
    const seen = watch(terminal);
    t.after(() => seen.exit ?? terminal.kill('SIGKILL'));
    return [terminal, seen];
  }

  /** The program lives on, since node-pty may drop the last output of one that exits. */
  async function outputOf(t, script, options) {
    const [, seen] = start(t, `${script}; printf '<end>'; read _`, options);
    await seen.has('<end>');
    return seen.text.slice(0, -'<end>'.length);
  }

  describe(library, () => {
    test('pid is known at once, and is the leader of a terminal', async (t) => {
      const [terminal, seen] = start(t, 'test -t 0 && echo "$$ $(cut -d" " -f6 /proc/$$/stat)."; read _');
      assert.ok(terminal.pid > 0);
      await seen.has(`${terminal.pid} ${terminal.pid}.`);
    });

    test('a new terminal gives its output alone, and then its exit once', async (t) => {
      const [terminal, seen] = start(t, 'echo hello; exit 7');
      const exits = [];
      terminal.onExit(({ exitCode, signal }) => exits.push([seen.text, exitCode, signal]));
      await seen.exited();
      await outputOf(t, 'true');
      assert.deepEqual(exits, [['hello\r\n', 7, 0]]);
    });

    test('arguments pass through no shell', async (t) => {
      const terminal = pty.spawn('sh', ['-c', 'printf "[%s]" "$@"; read _', 'sh', 'a b', '', '$HOME', 'é'], {});
      t.after(() => terminal.kill());
      await watch(terminal).has('[a b][][$HOME][é]');
    });

    test('without arguments or options it runs a shell at 80x24', async () => {
      const terminal = pty.spawn();
      const seen = watch(terminal);
      assert.deepEqual([terminal.cols, terminal.rows], [80, 24]);
      terminal.write('stty size; exit\r');
      await seen.has('24 80');
      await seen.exited();
    });

    test('cols, rows, cwd, env and name reach the program', async (t) => {
      const env = { PATH: process.env.PATH, ONLY: 'this' };
      const options = { cols: 100, rows: 30, cwd: sandbox.root, env, name: 'vt100' };
      const text = await outputOf(t, 'stty size; pwd -P; echo "$ONLY,$HOME,$TERM,$PWD"', options);
      assert.equal(text, `30 100\r\n${realpathSync(sandbox.root)}\r\nthis,,vt100,${sandbox.root}\r\n`);
    });

    test("the app's directory, umask, limit and environment are the defaults, less its own terminal's", async (t) => {
      Object.assign(process.env, { INHERITED: 'yes', TMUX: 'no', COLUMNS: '3', TERM: '' });
      const umask = process.umask(0o027);
      t.after(() => process.umask(umask));
      const limit = (await run('sh', ['-c', 'ulimit -n'])).stdout.trim();
      const text = await outputOf(t, 'pwd; umask; ulimit -n; echo "$INHERITED,$TMUX,$COLUMNS,$TERM"');
      assert.equal(text, `${process.cwd()}\r\n0027\r\n${limit}\r\nyes,,,xterm\r\n`);
    });

    test("the app's soft limits are the program's", async () => {
      const source = `const it = require('${library}').spawn('sh', ['-c', 'echo $(ulimit -t) $(ulimit -f); read _'], {});
        it.onData((data) => { process.stdout.write(data); it.kill(); })`;
      const args = ['-c', 'ulimit -S -t 500; exec "$@"', 'sh', process.execPath, '-e', source];
      const fileSize = (await run('sh', ['-c', 'ulimit -f'])).stdout.trim();
      assert.equal((await run('sh', args, { cwd: PACKAGE, env: sandbox.env })).stdout.trim(), `500 ${fileSize}`);
    });

    test('what is written right after spawn arrives, as strings or Buffers', async (t) => {
      const [terminal, seen] = start(t, 'read a; read b; echo "got $a $b."; read _');
      terminal.write('é\r');
      terminal.write(Buffer.from('界\r'));
      await seen.has('got é 界.');
    });

    test('a megabyte of input arrives whole', async (t) => {
      const bytes = Buffer.from(Array.from({ length: 1 << 20 }, (_, at) => (at * 7 + (at >> 9)) & 255));
      const [terminal, seen] = start(t, `stty raw -echo; echo ready; head -c ${bytes.length} | sha256sum; read _`);
      await seen.has('ready');
      terminal.write(bytes);
      await seen.has(createHash('sha256').update(bytes).digest('hex'));
    });

    test('no character is split, within a flood or across a pause in it', async (t) => {
      assert.equal(await outputOf(t, 'yes 界😀é | head -n 100000'), '界😀é\r\n'.repeat(100_000));
      const [terminal, seen] = start(t, `stty -echo; printf 'a\\347\\225'; read _; printf '\\214b'; read _`);
      await seen.has('a');
      terminal.write('\r');
      await seen.has('b');
      assert.deepEqual(seen.chunks, ['a', '界b']);
    });

    test('encoding null gives the bytes, and another encoding counts both ways', async (t) => {
      const [, raw] = start(t, `printf '\\377\\0\\033'; read _`, { encoding: null });
      await until('three bytes came', () => Buffer.concat(raw.chunks).length === 3);
      assert.deepEqual([...Buffer.concat(raw.chunks)], [255, 0, 27]);
      const [terminal, seen] = start(t, `printf '\\351'; head -c 2 | od -An -tx1; read _`, { encoding: 'latin1' });
      await seen.has('é');
      terminal.write('é\r');
      await seen.has('e9 0a');
    });

    test('resize changes cols and rows at once, and the program is told before later input', async (t) => {
      const [terminal, seen] = start(t, 'trap "echo winch" WINCH; echo ready; while :; do read _ && stty size; done');
      await seen.has('ready');
      terminal.resize(132, 43);
      assert.deepEqual([terminal.cols, terminal.rows], [132, 43]);
      terminal.write('\r');
      await Promise.all([seen.has('winch'), seen.has('43 132')]);
    });

    test('bad sizes, options and arguments throw', (t) => {
      const [terminal] = start(t, 'read _');
      for (const cols of [0, -1, NaN, Infinity]) assert.throws(() => terminal.resize(cols, 24), /positive cols/);
      assert.throws(() => pty.spawn('sh', [], { cols: '80' }), /cols must be a number \(not a string\)/);
      assert.throws(() => pty.spawn('sh', '-c true', {}), /args as a string/);
    });

    test('Ctrl-C interrupts, and Ctrl-D ends the input', async (t) => {
      const [interrupted, seen] = start(t, 'echo ready; exec cat');
      await seen.has('ready');
      interrupted.write('\x03');
      assert.equal((await seen.exited()).signal, 2);
      const [ended, other] = start(t, 'exec cat');
      ended.write('\x04');
      assert.equal((await other.exited()).exitCode, 0);
    });

    for (const [signal, number] of [
      [undefined, 1],
      [null, 1],
      ['', 1],
      ['SIGTERM', 15],
      ['SIGKILL', 9],
      [2, 2],
    ]) {
      test(`kill(${JSON.stringify(signal)}) ends it with signal ${number}`, async (t) => {
        const [terminal, seen] = start(t, 'echo ready; exec cat');
        await seen.has('ready');
        terminal.kill(signal);
        const exit = await seen.exited();
        assert.deepEqual([exit.exitCode, exit.signal], [0, number]);
      });
    }

    test('a signal that the program handles ends nothing', async (t) => {
      const [terminal, seen] = start(t, 'trap "echo caught" TERM; echo ready; while :; do read a && echo "[$a]"; done');
      await seen.has('ready');
      terminal.kill('SIGTERM');
      await seen.has('caught');
      terminal.write('still\r');
      await seen.has('[still]');
    });

    test('after the exit, write, kill, clear and pause do no harm', async (t) => {
      const [terminal, seen] = start(t, 'true');
      await seen.exited();
      for (const act of ['write', 'kill', 'clear', 'pause', 'resume']) terminal[act](act === 'write' ? 'x' : undefined);
      assert.equal(seen.text, '');
    });

    test('process names the program in the foreground', async (t) => {
      const terminal = pty.spawn('sh', ['-i'], {});
      t.after(() => terminal.kill('SIGKILL'));
      await until('it named the shell', () => terminal.process === 'sh');
      terminal.write('cat\r');
      await until('it named cat', () => terminal.process === 'cat');
      terminal.write('\x04');
      await until('it named the shell again', () => terminal.process === 'sh');
    });

    test('a disposed listener hears no more, and `on` works as in older code', async (t) => {
      const [terminal, seen] = start(t, 'stty -echo; echo one; read _; echo two; read _; exit 3');
      let [disposed, older, exit] = ['', ''];
      const subscription = terminal.onData((data) => (disposed += data));
      terminal.on('data', (data) => (older += data));
      terminal.on('exit', (...values) => (exit = values));
      await seen.has('one\r\n');
      subscription.dispose();
      terminal.write('\r');
      await seen.has('two\r\n');
      terminal.write('\r');
      await seen.exited();
      assert.deepEqual([disposed, older, exit], ['one\r\n', 'one\r\ntwo\r\n', [3, 0]]);
    });

    for (const [how, options, pause, resume] of [
      ['pause and resume', {}, (it) => it.pause(), (it) => it.resume()],
      [
        'empty strings, which mean XOFF and XON,',
        { handleFlowControl: true, flowControlPause: '', flowControlResume: '' },
        (it) => it.write('\x13'),
        (it) => it.write('\x11'),
      ],
      ['XOFF and XON', { handleFlowControl: true }, (it) => it.write('\x13'), (it) => it.write('\x11')],
      [
        'strings of its choice',
        { handleFlowControl: true, flowControlPause: 'stop', flowControlResume: 'go' },
        (it) => it.write('stop'),
        (it) => it.write('go'),
      ],
    ]) {
      test(`${how} hold output back, and input goes on`, async (t) => {
        const mark = join(sandbox.root, `${library} ${how}`);
        const [terminal, seen] = start(
          t,
          `stty -echo; printf ready; read a; printf "[$a]"; : >'${mark}'; cat`,
          options,
        );
        await seen.has('ready');
        pause(terminal);
        terminal.write('typed\r');
        await until('the program printed', () => existsSync(mark));
        await outputOf(t, 'true');
        assert.equal(seen.text, 'ready');
        resume(terminal);
        await seen.has('ready[typed]');
      });
    }

    test("xterm.js answers the program's first query, once", async (t) => {
      const ask = `printf '\\033[3;5H\\033[6n'; head -c 6 >/dev/null; printf asked; head -c 1 | od -An -c`;
      const [terminal, seen] = start(t, `stty raw -echo; ${ask}; read _`);
      const replies = [];
      emulate(terminal).onData((reply) => replies.push(reply));
      await seen.has('asked');
      terminal.write('x');
      await seen.has('   x');
      assert.deepEqual(replies, ['\x1b[3;5R']);
    });

    test('a process lives as long as its terminal, and no longer', async () => {
      const source = `require('${library}').spawn('sh', ['-c', 'sleep 0.3; exit 4'], {})
        .onExit(({ exitCode }) => console.log(exitCode))`;
      const { stdout, stderr } = await run(process.execPath, ['-e', source], { cwd: PACKAGE, env: sandbox.env });
      assert.deepEqual([stdout, stderr], ['4\n', '']);
    });

    test('a long pause holds the program, and costs no output', async (t) => {
      const mark = join(sandbox.root, `${library} long pause`);
      const [terminal, seen] = start(t, `seq 150000; : >'${mark}'; read _`);
      terminal.pause();
      await sleep(LONG_PAUSE_MS);
      assert.deepEqual([existsSync(mark), seen.text], [false, '']);
      terminal.resume();
      await seen.has('150000\r\n');
      assert.ok(seen.text === numbers(150_000));
    });

    test('a megabyte of input arrives while output is paused and has backed up', async (t) => {
      const mark = join(sandbox.root, `${library} paused input`);
      const [terminal, seen] = start(
        t,
        `stty raw -echo; printf ready; yes & head -c 1048576 >/dev/null; : >'${mark}'; wait`,
      );
      await seen.has('ready');
      terminal.pause();
      terminal.write(Buffer.alloc(1 << 20, 'x'));
      await until('the program had it all', () => existsSync(mark));
    });

    test('a paused terminal keeps its process running', async () => {
      const source = `const it = require('${library}').spawn('yes', [], {});
        it.pause();
        setTimeout(() => { console.log('still here'); it.kill(); it.resume(); }, 2000).unref();`;
      const { stdout } = await run(process.execPath, ['-e', source], { cwd: PACKAGE, env: sandbox.env });
      assert.equal(stdout, 'still here\n');
    });

    test('handleFlowControl can be switched, and only a whole message counts', async (t) => {
      const [terminal, seen] = start(t, 'stty raw -echo; printf ready; head -c 4 | od -An -tx1; read _');
      await seen.has('ready');
      assert.equal(terminal.handleFlowControl, false);
      terminal.write('\x13');
      terminal.handleFlowControl = true;
      for (const message of ['\x13', '\x11', 'a\x13']) terminal.write(message);
      terminal.handleFlowControl = false;
      terminal.write('\x11');
      await seen.has('13 61 13 11');
    });

    test('a program or directory that cannot be used gives a message and exit code 1', async () => {
      const plain = join(sandbox.root, 'not-executable');
      writeFileSync(plain, '');
      for (const [file, options, why] of [
        ['no-such-program', {}, /No such file or directory/],
        [plain, {}, /Permission denied/],
        ['sh', { cwd: '/no-such-directory' }, /No such file or directory/],
        ['sh', { cwd: plain }, /Not a directory/],
      ]) {
        const terminal = pty.spawn(file, [], options);
        const seen = watch(terminal);
        const { exitCode, signal } = await seen.exited();
        assert.deepEqual([exitCode, signal, terminal.pid > 0], [1, 0, true]);
        assert.match(seen.text, why);
      }
    });

    test("a program is found on its own PATH, and a relative directory from the app's", async () => {
      writeFileSync(join(sandbox.root, 'own-program'), 'pwd -P; read _', { mode: 0o755 });
      const terminal = pty.spawn('own-program', [], { cwd: '..', env: { PATH: sandbox.root } });
      const seen = watch(terminal);
      await seen.has(`${realpathSync('..')}\r\n`);
      terminal.write('\r');
      await seen.exited();
    });

    for (const how of ['kill', 'destroy']) {
      test(`${how}() leaves a job that was started with nohup and disowned`, async () => {
        const terminal = pty.spawn('bash', ['--norc'], {});
        const seen = watch(terminal);
        const job = await startDisownedJob(terminal, seen, sandbox.root);
        terminal[how]();
        await seen.exited();
        // Longer than `ptykeep kill` takes to get from HUP to TERM.
        await sleep(3000);
        assert.ok(isRunning(job));
      });
    }

    test('kill() is one SIGHUP, which a program may handle', async (t) => {
      const [terminal, seen] = start(t, 'trap "echo caught" HUP; echo ready; while :; do read a && echo "[$a]"; done');
      await seen.has('ready');
      terminal.kill();
      await seen.has('caught');
      await sleep(3000);
      terminal.write('still\r');
      await seen.has('[still]');
      assert.equal(seen.text.split('caught').length, 2);
    });

    test('pid takes a signal, and stays the same after the exit', async (t) => {
      const [terminal, seen] = start(t, 'echo ready; exec cat');
      await seen.has('ready');
      const { pid } = terminal;
      assert.ok(pid > 1);
      process.kill(pid, 'SIGTERM');
      assert.deepEqual([(await seen.exited()).signal, terminal.pid, terminal.process], [15, pid, 'sh']);
    });

    test('close is emitted with the exit, and a disposed exit listener is not called', async (t) => {
      const [terminal, seen] = start(t, 'true');
      const heard = [];
      terminal.onExit(() => heard.push('disposed')).dispose();
      for (const name of ['exit', 'close']) terminal.on(name, () => heard.push(name));
      await seen.exited();
      assert.deepEqual(heard.sort(), ['close', 'exit']);
    });

    test("Windows' options, pixels, clear and the app's own uid and gid change nothing", async (t) => {
      const windows = { useConpty: true, useConptyDll: true, conptyInheritCursor: true };
      const options = { ...windows, uid: process.getuid(), gid: process.getgid() };
      const [terminal, seen] = start(t, 'stty -echo; printf ready; read _; stty size; id -u; read _', options);
      await seen.has('ready');
      terminal.clear();
      terminal.resize(90, 30, { width: 900, height: 600 });
      terminal.write('\r');
      await seen.has(`ready30 90\r\n${process.getuid()}\r\n`);
    });

    test('differs: a size has limits, an unknown TERM is replaced, and undefined is no value', async (t) => {
      const options = { cols: 1200, rows: 600, name: 'unheard-of', env: { PATH: process.env.PATH, NONE: undefined } };
      const expected = isOurs ? '500 1000\r\nxterm-256color,,C.UTF-8' : '600 1200\r\nunheard-of,undefined,';
      assert.equal(await outputOf(t, 'stty size; printf %s "$TERM,$NONE,$LANG"', options), expected);
    });

    test('differs: the program outlives an app that is killed', async () => {
      const source = `const it = require('${library}').spawn('sh', ['-c', 'echo ready; exec cat'], {});
        it.onData(() => { require('fs').writeSync(1, String(it.pid)); process.kill(process.pid, 'SIGKILL'); })`;
      const { stdout } = await run(process.execPath, ['-e', source], { cwd: PACKAGE, env: sandbox.env }).catch(
        (e) => e,
      );
      const pid = Number(stdout);
      assert.ok(pid > 0);
      if (!isOurs) return until('it was hung up', () => !isRunning(pid));
      const find = async () => (await sandbox.cli('ls', '--all')).find((session) => session.pid === pid);
      assert.equal((await find()).liveness, 'live');
    });
  });
}
