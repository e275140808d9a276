// An installation on this machine: its sockets, and its command line.

import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync, statSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';

import { exchangeSync, run } from './cli.js';
import { PtykeepError, hasCode } from './error.js';
import { absolute, runnable } from './executable.js';
import type { Channel, Need, Transport } from './transport.js';

/** The longest path that a socket's address takes. */
const MAX_PATH = 103;

/** Gives nothing if nobody listens at that socket now. */
export async function connectIn(dir: string, name: string): Promise<Channel | undefined> {
  let [path, folder]: [string, number | undefined] = [join(dir, name), undefined];
  try {
    // Node cannot ask who a socket's peer is. Only the socket's owner can have bound it.
    if (statSync(path).uid !== process.geteuid?.()) {
      throw new PtykeepError('failed', `${path} belongs to another user: use a directory of your own`);
    }
    if (Buffer.byteLength(path) > MAX_PATH) {
      folder = openSync(dir, 'r');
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

export class LocalTransport implements Transport {
  readonly isRemote = false;
  readonly #dir: string;
  readonly #executable: string;
  readonly #current: string;

  constructor(dir: string, executable: string) {
    this.#dir = dir;
    this.#executable = absolute(executable);
    this.#current = join(dir, 'bin/current/ptykeep');
  }

  control(): Promise<Channel | undefined> {
    return connectIn(this.#dir, 'control.sock');
  }

  host(id: string): Promise<Channel | undefined> {
    return connectIn(this.#dir, `${id}.sock`);
  }

  async startControl(need: Need): Promise<void> {
    if (need === 'command') {
      await this.#run(this.#cli(), ['control', 'start']);
    } else if (existsSync(this.#current) && !this.isControlStopped()) {
      // The next attempt to connect tells whether it has worked.
      await this.#run(this.#current, ['control', 'start', '--unless-stopped']).catch(() => undefined);
    }
  }

  isControlStopped(): boolean {
    return existsSync(join(this.#dir, 'control.stopped'));
  }

  async query(command: string[]): Promise<unknown> {
    return existsSync(this.#dir) ? this.#run(this.#cli(), command) : undefined;
  }

  install(command: string[]): Promise<unknown> {
    return this.#run(runnable(this.#executable), command);
  }

  /** The installation's own copy matches its daemons, and is there even while an update replaces the app's files. */
  #cli(): string {
    return existsSync(this.#current) ? this.#current : runnable(this.#executable);
  }

  #env(): NodeJS.ProcessEnv {
    return { ...process.env, PTYKEEP_DIR: this.#dir };
  }

  #run(cli: string, command: string[]): Promise<unknown> {
    return run(cli, command, { ...this.#env(), PTYKEEP_STARTED_BY: String(process.pid) });
  }

  exchangeSync(lines: string): string {
    return exchangeSync(this.#cli(), [], this.#env(), lines);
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
