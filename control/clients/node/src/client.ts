// One app's way to one installation.

import { resolve } from 'node:path';

import type { Attachment, Status, Upgraded } from './api.js';
import { defaultApp } from './app.js';
import { type CallOptions, Control, disconnected } from './control.js';
import { defaultDirectory } from './directory.js';
import { Endings } from './endings.js';
import { PtykeepError } from './error.js';
import { type EventBatch, type EventOptions, follow } from './events.js';
import { defaultExecutable } from './executable.js';
import type { IEvent } from './listeners.js';
import { LocalTransport } from './local.js';
import {
  type AttachOptions,
  type Plan,
  type SpawnOptions,
  failureReport,
  nameOf,
  planAttach,
  planSpawn,
  planView,
} from './options.js';
import { type Reopen, type RestoreOptions, type RestoreResult, restore } from './restore.js';
import { type Method, type Params, Request, type Result } from './rpc.js';
import { type SshOptions, SshTransport } from './ssh.js';
import { type Context, Terminal } from './terminal.js';

/** For a script in no package. Its keys could collide with any other's, so it can have none. */
const NAMELESS = 'node';

/** Which installation to use, and as whom. */
export interface ClientOptions {
  /** Key K names the session `APP/K`. By default the `name` in the main script's package.json. */
  app?: string;
  /** The app's own `ptykeep`, with `ptykeep-host` beside it; by default the platform's package, or else `PATH`. */
  executable?: string;
  /** By default `PTYKEEP_DIR`, or else the user's installation, which the CLI and other apps share. */
  dir?: string;
  /** Uses another machine's installation in place of `dir`. `executable` is still this machine's. */
  ssh?: string | SshOptions;
}

/** The flags of `ptykeep upgrade`. */
export interface UpgradeOptions {
  /** Replaces the host even if it has this version. */
  host?: boolean;
  /** Replaces newer daemons too. */
  downgrade?: boolean;
  /** Only says what would change. */
  dryRun?: boolean;
}

/** An option that makes output come in Buffers. */
interface Raw {
  encoding: null;
}

/** Whether the system has refused to run the program, or to enter its directory. */
function isFailedStart(error: unknown): error is PtykeepError {
  return error instanceof PtykeepError && error.code === 'failed' && ['command', 'cwd'].includes(error.field ?? '');
}

/** It connects when it is first used, and again whenever it has to. An idle client keeps no process running. */
export class Client {
  /** Whose sessions and views these are. */
  readonly app: string;
  /** The installation's directory, if it is on this machine. */
  readonly dir: string | undefined;
  /** `connected` has changed. */
  readonly onConnection: IEvent<boolean>;

  readonly #context: Context & { isDisconnected: boolean };
  readonly #hasName: boolean;
  #disconnecting: Promise<void> | undefined;

  constructor({ app = defaultApp(), executable = defaultExecutable(), dir, ssh }: ClientOptions = {}) {
    [this.app, this.#hasName] = [app ?? NAMELESS, app !== undefined];
    const far = typeof ssh === 'string' ? { destination: ssh } : ssh;
    if (far && dir) throw new PtykeepError('bad-input', '`dir` is on this machine: give `ssh.remoteDir` for the other');
    const transport = far
      ? new SshTransport(far, executable)
      : new LocalTransport((this.dir = dir ? resolve(dir) : defaultDirectory()), executable);
    const control = new Control(transport);
    const endings = new Endings(control);
    this.#context = { app: this.app, transport, control, endings, terminals: new Set(), isDisconnected: false };
    this.onConnection = control.onConnection;
  }

  /** Whether control answered when it was last wanted. That is kept current while `events` is being read. */
  get connected(): boolean {
    return this.#context.control.connected;
  }

  /**
   * node-pty's `spawn`. It blocks until the program runs or has been found. If the program or its directory cannot be
   * used, the terminal prints why and exits with 1. Any other failure is thrown.
   */
  spawn(file: string, args: string[] | string | undefined, options: SpawnOptions & Raw): Terminal<Buffer>;
  spawn(file: string, args?: string[] | string, options?: SpawnOptions): Terminal;
  spawn(file: string, args?: string[] | string | null, options?: SpawnOptions | null): Terminal<unknown> {
    try {
      return this.#spawn(file, args ?? [], options ?? {});
    } catch (error) {
      if (!isFailedStart(error)) throw error;
      return this.#spawn(...failureReport(error.message, options ?? {}));
    }
  }

  #spawn(file: string, args: string[] | string, options: SpawnOptions): Terminal<unknown> {
    const [name, plan] = this.#plan(file, args, options);
    this.#context.endings.settleSync(name);
    const attachment = this.#context.control.sendSync(plan.request);
    const view = planView(plan, attachment);
    if (view) attachment.session = this.#context.control.sendSync(view);
    return this.#opened(attachment, plan, options, false);
  }

  /**
   * `spawn` without blocking, which rejects if the program cannot be started. The terminal delivers nothing until it has
   * a listener for its data or its exit.
   */
  open(file: string, args: string[] | undefined, options: SpawnOptions & Raw): Promise<Terminal<Buffer>>;
  open(file: string, args?: string[], options?: SpawnOptions): Promise<Terminal>;
  async open(file: string, args: string[] = [], options: SpawnOptions = {}): Promise<Terminal<unknown>> {
    const [name, plan] = this.#plan(file, args, options);
    await this.#context.endings.settle(name);
    const attachment = await this.#context.control.send(plan.request);
    const view = planView(plan, attachment);
    if (view) attachment.session = await this.#context.control.send(view);
    return this.#opened(attachment, plan, options, true);
  }

  /** Like `open`, for any app's session by its id or its whole name. It starts and restores nothing. */
  attach(session: string, options: AttachOptions & Raw): Promise<Terminal<Buffer>>;
  attach(session: string, options?: AttachOptions): Promise<Terminal>;
  async attach(session: string, options: AttachOptions = {}): Promise<Terminal<unknown>> {
    const { request, role } = planAttach(session, options);
    const attachment = await this.#usable().control.send(request);
    return new Terminal(this.#usable(), { attachment, role, options, awaitsListener: true });
  }

  /** Calls any method of the API, and repeats it through restarts so that it takes effect once. */
  async call<M extends Method>(method: M, params: Params<M>, options?: CallOptions): Promise<Result<M>> {
    return this.#usable().control.call(method, params, options);
  }

  /** Follows the event log through restarts, until `signal` or `disconnect`. */
  events(options: EventOptions = {}): AsyncGenerator<EventBatch, void> {
    return follow(this.#context.control, options);
  }

  /** What `ptykeep status` finds. It starts nothing, and needs no control. */
  async status(): Promise<Status> {
    const status = (await this.#context.transport.query(['status'])) as Status | undefined;
    return status ?? { control: null, hosts: [], protected: false, warnings: [], typed_warnings: [] };
  }

  /** Runs `reopen` inside the app's barrier, and applies what it gives as the app's inventory. */
  async restore(reopen: Reopen, options: RestoreOptions = {}): Promise<RestoreResult> {
    this.#checkName();
    return restore(this.#usable().control, this.app, reopen, options);
  }

  /** Brings the daemons up to `executable` and the host beside it. Terminals go on, and newer daemons stay. */
  async upgrade({ host, downgrade, dryRun }: UpgradeOptions = {}): Promise<Upgraded> {
    const flags = [host && '--host', downgrade && '--downgrade', dryRun && '--dry-run'];
    const command = ['upgrade', ...flags.filter((flag) => typeof flag === 'string')];
    return (await this.#usable().transport.install(command)) as Upgraded;
  }

  /**
   * Detaches every terminal, so that from this moment `kill` and `close` do nothing. What was written, killed or
   * closed before still takes effect. The client cannot be used again.
   */
  disconnect(): Promise<void> {
    const { terminals, endings, control, transport } = this.#context;
    this.#context.isDisconnected = true;
    return (this.#disconnecting ??= Promise.all([...terminals].map((terminal) => terminal.detach()))
      .then(() => endings.settle())
      .then(() => control.close())
      .finally(() => transport.close?.()));
  }

  #usable(): Context {
    if (this.#context.isDisconnected) throw disconnected();
    return this.#context;
  }

  #checkName(): void {
    if (this.#hasName) return;
    const remedy = 'give `app` to `connect` or `configure`, or a `name` to its package.json';
    throw new PtykeepError('bad-input', `this app has no name to keep its terminals under: ${remedy}`);
  }

  #plan(file: string, args: string[] | string, options: SpawnOptions): [string, Plan] {
    const { app, transport } = this.#usable();
    if (typeof options.key === 'string') this.#checkName();
    const name = nameOf(app, options);
    return [name, planSpawn({ app, isRemote: transport.isRemote }, name, file, args, options)];
  }

  #opened(attachment: Attachment, { role }: Plan, options: SpawnOptions, awaitsListener: boolean): Terminal<unknown> {
    const isKeyless = typeof options.key !== 'string' && attachment.started;
    if (isKeyless && this.#context.isDisconnected) {
      // A disconnect has overtaken `open`, and nobody else will ever know of this session.
      this.#context.control.sendSync(
        new Request('session.close', { session: attachment.session.id, app: this.app, discard: true }),
      );
    }
    return new Terminal(this.#usable(), { attachment, role, options, awaitsListener, isKeyless });
  }
}
