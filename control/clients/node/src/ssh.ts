// An installation on another machine. The executable's `bridge` keeps the link, and offers the far sockets on its own.

import { spawn } from 'node:child_process';
import { rmSync, rmdirSync } from 'node:fs';
import { Socket } from 'node:net';
import { join } from 'node:path';
import type { Writable } from 'node:stream';

import { exchangeSync, failure, run } from './cli.js';
import { absolute, runnable } from './executable.js';
import { connectIn } from './local.js';
import type { Channel, Need, Transport } from './transport.js';

/** Another machine, which is reached with the user's own `ssh`. */
export interface SshOptions {
  /** As `ssh` takes it: `host`, `user@host` or `ssh://user@host:port`. */
  destination: string;
  /** The path of `ptykeep` there, if it is not on the `PATH`. */
  remoteBin?: string;
  /** The installation's directory there, if it is not the account's own. */
  remoteDir?: string;
  /** Forbids even the first login to ask for a password, or anything else. Later ones never do. */
  batch?: boolean;
}

interface Bridge {
  folder: string;
  /** Its end ends the bridge, which therefore also goes when this process is killed. */
  input: Writable;
}

/** One that was killed has left its files. */
function tidy(folder: string): void {
  try {
    for (const name of ['socket', 'outage']) rmSync(join(folder, name), { force: true });
    rmdirSync(folder);
  } catch {
    return;
  }
}

export class SshTransport implements Transport {
  readonly isRemote = true;
  readonly #executable: string;
  readonly #place: string[];
  #bridge: Promise<Bridge> | undefined;
  #mayAsk: boolean;
  #closed = false;

  constructor({ destination, remoteBin, remoteDir, batch }: SshOptions, executable: string) {
    this.#mayAsk = !batch;
    this.#executable = absolute(executable);
    const flags = Object.entries({ ssh: destination, 'remote-bin': remoteBin, 'remote-dir': remoteDir });
    this.#place = flags.flatMap(([flag, value]) => (flag === 'ssh' || value ? [`--${flag}=${value ?? ''}`] : []));
  }

  /** For one more login. After the first, the keyboard may be a session's. */
  #flags(): string[] {
    const flags = this.#mayAsk ? this.#place : [...this.#place, '--batch'];
    this.#mayAsk = false;
    return flags;
  }

  control(need: Need): Promise<Channel | undefined> {
    return this.#open({ to: 'control', reconnect: need === 'reconnect' });
  }

  host(id: string): Promise<Channel | undefined> {
    return this.#open({ to: 'host', host: id });
  }

  async #open(purpose: object): Promise<Channel | undefined> {
    if (this.#closed) return undefined;
    const started = (this.#bridge ??= this.#start());
    const forget = (): void => {
      if (this.#bridge === started) this.#bridge = undefined;
    };
    const { folder, input } = await started.catch((error: unknown) => {
      forget();
      throw error;
    });
    const channel = await connectIn(folder, 'socket');
    if (channel) {
      channel.write(`${JSON.stringify(purpose)}\n`);
    } else {
      input.destroy();
      forget();
    }
    return channel;
  }

  #start(): Promise<Bridge> {
    const args = ['--json', ...this.#flags(), 'bridge'];
    const child = spawn(runnable(this.#executable), args, { stdio: ['pipe', 'pipe', 'inherit'] });
    const [input, output] = [child.stdin, child.stdout];
    return new Promise((resolve, reject) => {
      let stdout = '';
      const fail = (error?: Error): void => reject(failure(runnable(this.#executable), { error, stdout, stderr: '' }));
      child.on('error', fail).on('close', () => fail());
      input.on('error', () => undefined);
      output.setEncoding('utf8').on('data', (text: string) => {
        stdout += text;
        const folder = /^\{.*"folder":("(?:[^"\\]|\\.)*").*\n/.exec(stdout)?.[1];
        if (!folder) return;
        const bridge = { folder: JSON.parse(folder) as string, input };

        output.destroy();
        if (input instanceof Socket) input.unref();
        child.on('exit', () => tidy(bridge.folder)).unref();
        resolve(bridge);
      });
    });
  }

  /** The far end does that when it is asked for control. */
  startControl(): Promise<void> {
    return Promise.resolve();
  }

  query(command: string[]): Promise<unknown> {
    return run(runnable(this.#executable), [...this.#flags(), ...command], process.env);
  }

  install(command: string[]): Promise<unknown> {
    return this.query(command);
  }

  exchangeSync(lines: string): string {
    return exchangeSync(runnable(this.#executable), this.#flags(), process.env, lines);
  }

  close(): void {
    this.#closed = true;
    this.#bridge?.then(({ input }) => input.destroy()).catch(() => undefined);
  }
}
