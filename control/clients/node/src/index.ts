/** Terminals that outlive their app, in the shape of node-pty. */

import { Client, type ClientOptions } from './client.js';
import { PtykeepError } from './error.js';
import type { SpawnOptions } from './options.js';
import type { Terminal } from './terminal.js';

export type * as api from './api.js';
export { Client, type ClientOptions, type UpgradeOptions } from './client.js';
export type { CallOptions } from './control.js';
export { PtykeepError } from './error.js';
export type { EventBatch, EventOptions } from './events.js';
export type { Size } from './frames.js';
export type { IDisposable, IEvent } from './listeners.js';
export type { IBasePtyForkOptions, IPty, IWindowsPtyForkOptions } from './node-pty.js';
export type { AttachOptions, SpawnOptions, SpawnOptions as IPtyForkOptions, TerminalOptions } from './options.js';
export type { Reopen, RestoreOptions, RestoreResult } from './restore.js';
export type { SshOptions } from './ssh.js';
export type { ExitEvent, InputLoss, ResizeEvent, Terminal } from './terminal.js';

let shared: Client | undefined;

/** A client of its own. It does nothing until it is used. */
export function connect(options?: ClientOptions): Client {
  return new Client(options);
}

/** Makes the client that `spawn` and `disconnect` use. It has to come before them. */
export function configure(options?: ClientOptions): Client {
  if (shared) throw new PtykeepError('conflict', '`configure` comes once, and before `spawn` or `disconnect`');
  return (shared = new Client(options));
}

/** node-pty's `spawn`. With a `key`, the same call after a relaunch gives the same terminal, and repaints it first. */
export function spawn(
  file: string,
  args: string[] | string | undefined,
  options: SpawnOptions & { encoding: null },
): Terminal<Buffer>;
export function spawn(file: string, args?: string[] | string, options?: SpawnOptions): Terminal;
export function spawn(file: string, args?: string[] | string, options?: SpawnOptions): Terminal<unknown> {
  return (shared ??= new Client()).spawn(file, args, options);
}

/** Lets go of all that `spawn` has given. From this moment their `kill` does nothing. */
export function disconnect(): Promise<void> {
  return (shared ??= new Client()).disconnect();
}
