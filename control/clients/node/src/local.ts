// An installation on this machine: its sockets, and its command line.

import { execFile, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, statSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join, resolve } from 'node:path';

import type { Code } from './api.js';
import { PtykeepError, hasCode } from './error.js';
import type { Channel, Need, Transport } from './transport.js';

/** The longest path that a socket's address takes. */
const MAX_PATH = 103;
/** The CLI gives up before this; it only bounds how long a broken one can block the app. */
const SYNC_PATIENCE_MS = 30_000;
/** Room for the snapshot of the largest screen. */
const MAX_OUTPUT = 1 << 29;

interface Outcome {
  error: Error | null | undefined;
  stdout: string;
  stderr: string;
}

/** Nothing can be executed from inside an Electron archive, so packagers put a copy beside it. */
function unpacked(path: string): string {
  const beside = path.replace(/\.asar(?=\/)/, '.asar.unpacked');
  return beside !== path && existsSync(beside) ? beside : path;
}

function failure(executable: string, { error, stdout, stderr }: Outcome): PtykeepError {
  try {
    const { code, message } = (JSON.parse(stdout) as { error: { code: Code; message: string } }).error;
    return new PtykeepError(code, message);
  } catch {
    const remedy = hasCode(error, 'ENOENT') ? ': install ptykeep, or give its path as `executable`' : '';
    const why = stderr.trim() || (error?.message ?? 'it gave no answer');
    return new PtykeepError('failed', `cannot run ${executable}: ${why}${remedy}`);
  }
}

export class LocalTransport implements Transport {
  readonly #dir: string;
  readonly #executable: string;
  readonly #current: string;

  constructor(dir: string, executable: string) {
    this.#dir = dir;
    this.#executable = executable.includes('/') ? unpacked(resolve(executable)) : executable;
    this.#current = join(dir, 'bin/current/ptykeep');
  }

  control(): Promise<Channel | undefined> {
    return this.#connect('control.sock');
  }

  host(id: string): Promise<Channel | undefined> {
    return this.#connect(`${id}.sock`);
  }

  async #connect(name: string): Promise<Channel | undefined> {
    let [path, folder]: [string, number | undefined] = [join(this.#dir, name), undefined];
    try {
      // Node cannot ask who a socket's peer is. Only the socket's owner can have bound it.
      if (statSync(path).uid !== process.geteuid?.()) {
        throw new PtykeepError('failed', `${path} belongs to another user: use a directory of your own`);
      }
      if (Buffer.byteLength(path) > MAX_PATH) {
        folder = openSync(this.#dir, 'r');
        path = `/proc/self/fd/${folder}/${name}`;
      }
      const socket = createConnection(path);
      await once(socket, 'connect');
      return socket;
    } catch (error) {
      if (error instanceof PtykeepError) throw error;
      if (hasCode(error, 'EACCES', 'ENOTDIR')) throw new PtykeepError('failed', `cannot use ${path}: ${String(error)}`);
      return undefined;
    } finally {
      if (folder !== undefined) closeSync(folder);
    }
  }

  async startControl(need: Need): Promise<void> {
    if (need === 'command') {
      await this.#run(this.#cli(), ['control', 'start']);
    } else if (existsSync(this.#current) && !existsSync(join(this.#dir, 'control.stopped'))) {
      // The next attempt to connect tells whether it has worked.
      await this.#run(this.#current, ['control', 'start', '--unless-stopped']).catch(() => undefined);
    }
  }

  async query(command: string[]): Promise<unknown> {
    return existsSync(this.#dir) ? this.#run(this.#cli(), command) : undefined;
  }

  install(command: string[]): Promise<unknown> {
    return this.#run(this.#executable, command);
  }

  /** The installation's own copy matches its daemons, and is there even while an update replaces the app's files. */
  #cli(): string {
    return existsSync(this.#current) ? this.#current : this.#executable;
  }

  #options(): { env: NodeJS.ProcessEnv; encoding: 'utf8'; maxBuffer: number } {
    return { env: { ...process.env, PTYKEEP_DIR: this.#dir }, encoding: 'utf8', maxBuffer: MAX_OUTPUT };
  }

  async #run(cli: string, command: string[]): Promise<unknown> {
    const outcome = await new Promise<Outcome>((done) => {
      const child = execFile(cli, ['--json', ...command], this.#options(), (error, stdout, stderr) => {
        done({ error, stdout, stderr });
      });
      child.stdin?.end();
    });
    if (outcome.error) throw failure(cli, outcome);
    return outcome.stdout ? JSON.parse(outcome.stdout) : undefined;
  }

  exchangeSync(lines: string): string {
    const cli = this.#cli();
    const ran = spawnSync(cli, ['api'], { ...this.#options(), input: lines, timeout: SYNC_PATIENCE_MS });
    // Despite their type, both are null if it could not be executed.
    const [stdout, stderr] = [ran.stdout || '', ran.stderr || ''];
    if (hasCode(ran.error, 'ETIMEDOUT')) {
      throw new PtykeepError('outcome-unknown', 'control does not answer: see `ptykeep status` and `ptykeep logs`');
    }
    if (!stdout) throw failure(cli, { error: ran.error, stdout, stderr });
    return stdout;
  }

  foreground(leader: number): string | undefined {
    try {
      const stat = readFileSync(`/proc/${leader}/stat`, 'utf8');
      const [, , , session, , group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
      // In another pid namespace, the number is some other process's.
      if (Number(session) !== leader) return undefined;
      const [name] = readFileSync(`/proc/${Number(group)}/cmdline`, 'utf8').split('\0', 1);
      return name === '' ? undefined : name;
    } catch {
      return undefined;
    }
  }
}
