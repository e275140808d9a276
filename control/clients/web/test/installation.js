// A private installation of ptykeep, with a dashboard's server on it.

import assert from 'node:assert/strict';
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readlinkSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const BIN = resolve(process.env.PTYKEEP_TEST_BIN ?? join(import.meta.dirname, '../../../../target/debug'));
export const PTYKEEP = join(BIN, 'ptykeep');
export const PAGE = join(import.meta.dirname, '../dist');
export const SHELL = ['--', 'bash', '--norc', '--noprofile'];

/** A kind of agent that prints each line of its input as a format, after it has said that it is idle. */
export const AGENT = String.raw`
[agents.stand-in]
start = ["sh", "-c", 'printf "ready\n\033]7501;state=idle\007"; while read -r line; do printf "$line"; done', "{conversation}"]
resume = ["sh", "-c", "echo resumed; exec cat", "{conversation}"]
`;

/** What a program prints in order to tell its state, as a format. */
export const report = (state, message = '') => String.raw`\033]7501;state=${state}:msg=${btoa(message)}\007`;

/** Repeats a function until it no longer throws. */
export async function eventually(check) {
  for (const deadline = Date.now() + 20_000; ; await sleep(25)) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

export class Installation {
  home = realpathSync(mkdtempSync(join(tmpdir(), 'dashboard-')));
  env = {
    HOME: this.home,
    PTYKEEP_DIR: this.home,
    PATH: `${BIN}:/usr/bin:/bin`,
    SHELL: '/bin/sh',
    LANG: 'C.UTF-8',
    PS1: '$ ',
  };
  /** All that the server has printed. */
  printed = '';
  #stopped = new Set();

  constructor(config = '') {
    writeFileSync(join(this.home, 'config.toml'), config);
  }

  /** Runs the command line, and gives its JSON. */
  async run(...args) {
    const { stdout } = await promisify(execFile)(PTYKEEP, ['--json', ...args], {
      env: this.env,
      cwd: this.home,
    });
    return args[0] === 'events' ? stdout.trim().split('\n').map(JSON.parse) : JSON.parse(stdout || 'null');
  }

  /** Starts a session that runs a script. */
  script(name, script, ...options) {
    return this.run('new', name, ...options, '--', 'bash', '-c', script);
  }

  async startServer(port = 0, ...options) {
    this.server = spawn(PTYKEEP, ['dashboard', '--page', PAGE, '--port', String(port), ...options], {
      env: this.env,
      cwd: this.home,
    });
    for (const stream of [this.server.stdout, this.server.stderr]) stream.on('data', (data) => (this.printed += data));
    const { value: line } = await createInterface(this.server.stdout)[Symbol.asyncIterator]().next();
    assert.ok(line, `the server did not start: ${this.printed}`);
    this.link = new URL(/http:\S+/.exec(line)[0]);
    this.token = this.link.hash.replace('#token=', '');
  }

  async killServer() {
    if (this.server?.kill('SIGKILL')) await once(this.server, 'exit');
  }

  async daemons() {
    const { control, hosts } = await this.run('status');
    return { control: control?.pid, host: hosts[0]?.pid, standby: hosts[0]?.standby?.pid };
  }

  /** Signals a daemon. Each runs from a copy inside its installation, which proves that it is ours. */
  signal(pid, signal) {
    assert.ok(readlinkSync(`/proc/${pid}/exe`).startsWith(`${this.home}/`));
    process.kill(pid, signal);
    this.#stopped[signal === 'SIGSTOP' ? 'add' : 'delete'](pid);
  }

  /** Kills all daemons at once, so that all sessions are lost. */
  async crash() {
    const pids = Object.values(await this.daemons());
    for (const signal of ['SIGSTOP', 'SIGKILL']) for (const pid of pids) this.signal(pid, signal);
    await eventually(() => this.run('ls'));
  }

  async remove() {
    await this.killServer();
    for (const pid of this.#stopped) this.signal(pid, 'SIGCONT');
    await eventually(() => this.run('shutdown', '--kill'));
    rmSync(this.home, { recursive: true, maxRetries: 5 });
  }
}

/** An installation that lasts for one test. */
export async function install(t, config) {
  const installation = new Installation(config);
  t.after(() => installation.remove());
  await installation.startServer();
  return installation;
}
