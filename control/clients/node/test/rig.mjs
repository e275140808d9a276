// A private installation for each test, and ways to wait for facts.

import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { chmodSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

import xterm from '@xterm/headless';
import { connect } from 'ptykeep';

export const PACKAGE = fileURLToPath(new URL('..', import.meta.url));
export const CHECKOUT = resolve(PACKAGE, '../../..');
export const BIN = resolve(process.env.PTYKEEP_TEST_BIN ?? join(CHECKOUT, 'target/debug'));
export const EXECUTABLE = join(BIN, 'ptykeep');
export const run = promisify(execFile);

// Nothing here may find the installation, or the session, that the tests are run from.
for (const name of Object.keys(process.env)) {
  if (/^(PTYKEEP_(DIR|SESSION|BIN)|XDG_.*|SSH_AUTH_SOCK|ENV)$/.test(name)) delete process.env[name];
}
process.env.HOME = mkdtempSync(join(tmpdir(), 'ptykeep-home-'));
process.on('exit', () => rmSync(process.env.HOME, { recursive: true, force: true }));

/** Gives the first value of `look` that is truthy. */
export async function until(what, look) {
  for (const deadline = Date.now() + 30_000; ; await sleep(5)) {
    const found = await look();
    if (found) return found;
    assert.ok(Date.now() < deadline, `it never happened that ${typeof what === 'function' ? what() : what}`);
  }
}

export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

/** Longer than the five seconds after which the host passes over a reader that has hung. */
export const LONG_PAUSE_MS = 9000;

/** What `seq` prints on a terminal. */
export function numbers(count) {
  return Array.from({ length: count }, (_, at) => `${at + 1}\r\n`).join('');
}

/** Starts a job that is meant to outlive the shell, and gives its pid. It ends when `folder` is removed. */
export async function startDisownedJob(terminal, seen, folder) {
  const job = `sh -c 'echo "job $$." >&3; exec 3>&-; while test -d "$0"; do sleep 0.1; done' '${folder}'`;
  terminal.write(`nohup ${job} 3>&1 >/dev/null 2>&1 & disown\r`);
  return Number((await until('the job began', () => /job (\d+)\./.exec(seen.text)))[1]);
}

/** Records what a terminal of either library says. */
export function watch(terminal) {
  const seen = { text: '', chunks: [], exit: undefined, contact: [], gaps: [], repaints: [], detach: undefined };
  terminal.onData((data) => {
    seen.chunks.push(data);
    seen.text += data;
  });
  terminal.onExit((exit) => (seen.exit = exit));
  terminal.onContact?.((inContact) => seen.contact.push(inContact));
  terminal.onGap?.(({ bytes }) => seen.gaps.push(bytes));
  terminal.onRepaint?.((size) => seen.repaints.push(size));
  terminal.onDetach?.((why) => (seen.detach = why));
  seen.has = (text) =>
    until(
      () => `${JSON.stringify(text)} came, after ${JSON.stringify(seen.text.slice(-300))}`,
      () => seen.text.includes(text),
    );
  seen.exited = () => until('the program exited', () => seen.exit);
  return seen;
}

/** Connects a terminal to xterm.js both ways, as an app does. */
export function emulate(terminal) {
  const screen = new xterm.Terminal({ cols: terminal.cols, rows: terminal.rows, allowProposedApi: true });
  terminal.onData((data) => screen.write(data));
  screen.onData((data) => terminal.write(data));
  return screen;
}

export class Sandbox {
  clients = [];
  stopped = [];

  /** It is shut down and removed when the test or suite of `context` ends. */
  constructor(context, folder = 'state') {
    this.root = mkdtempSync(join(tmpdir(), 'ptykeep-node-'));
    this.dir = join(this.root, folder);
    this.env = { ...process.env, PTYKEEP_DIR: this.dir, PATH: `${BIN}:${process.env.PATH}` };
    context.after(() => this.remove());
  }

  async remove() {
    for (const pid of this.stopped) if (isRunning(pid)) process.kill(pid, 'SIGCONT');
    await Promise.all(this.clients.map((client) => client.disconnect()));
    await this.cli('shutdown', '--kill');
    rmSync(this.root, { recursive: true, force: true });
  }

  client(options) {
    const client = connect({ app: 'app', dir: this.dir, executable: EXECUTABLE, ...options });
    this.clients.push(client);
    return client;
  }

  async cli(...args) {
    const { stdout } = await run(EXECUTABLE, ['--json', ...args], { env: this.env });
    return JSON.parse(stdout || 'null');
  }

  /** Runs a module that has `pty` imported, in a process of its own. */
  script(source) {
    const args = ['--input-type=module', '-e', `import * as pty from 'ptykeep'; ${source}`];
    return run(process.execPath, args, { env: this.env, cwd: PACKAGE, timeout: 30_000 });
  }

  /** Signals this installation's `control`, `host` or both, and gives their pids. */
  async signal(signal, ...daemons) {
    const { control, hosts } = await this.cli('status');
    const pids = daemons.map((daemon) => (daemon === 'control' ? control : hosts.at(-1)).pid);
    for (const pid of pids) process.kill(pid, signal);
    if (signal === 'SIGSTOP') this.stopped.push(...pids);
    if (signal === 'SIGKILL') await until('the daemons died', () => !pids.some(isRunning));
    return pids;
  }

  isProtected() {
    return until('it was protected', async () => (await this.cli('status')).protected);
  }

  /** Neither sees the other go. */
  async killHostAndStandby({ pid, standby }) {
    process.kill(standby.pid, 'SIGSTOP');
    for (const each of [pid, standby.pid]) process.kill(each, 'SIGKILL');
    await until('they died', () => ![pid, standby.pid].some(isRunning));
  }

  /** Ends all the daemons at once, which loses every session. */
  async loseAll() {
    const { hosts } = await this.cli('status');
    const [control] = await this.signal('SIGSTOP', 'control');
    for (const host of hosts) await this.killHostAndStandby(host);
    process.kill(control, 'SIGKILL');
    await until('control died', () => !isRunning(control));
  }

  configure(toml) {
    mkdirSync(this.dir, { recursive: true, mode: 0o700 });
    writeFileSync(join(this.dir, 'config.toml'), toml);
  }

  /** Copies of this build with another major version, as an app's update would bring them. Gives `ptykeep`. */
  release(major) {
    const folder = join(this.root, `release-${major}`);
    mkdirSync(folder);
    for (const name of ['ptykeep', 'ptykeep-host']) {
      const stamp = Buffer.from(`stamped-release ${major}.0.0 0\n`);
      writeFileSync(join(folder, name), Buffer.concat([readFileSync(join(BIN, name)), stamp]));
      chmodSync(join(folder, name), 0o755);
    }
    return join(folder, 'ptykeep');
  }
}
