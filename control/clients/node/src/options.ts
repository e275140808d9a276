// What `spawn` and `attach` take, and the requests that it comes to.

import { randomBytes } from 'node:crypto';
import { resolve } from 'node:path';

import type { Attachment, Launch } from './api.js';
import { PtykeepError } from './error.js';
import type { Size } from './frames.js';
import { environment, umaskAndLimits } from './inherited.js';
import type { Role } from './link.js';
import type { IWindowsPtyForkOptions } from './node-pty.js';
import { Request } from './rpc.js';

/** What applies to any terminal. */
export interface TerminalOptions {
  /** The width, while this terminal drives. Without `cols` and `rows`, a session that exists keeps its size. */
  cols?: number;
  /** The height, likewise. */
  rows?: number;
  /** How output is decoded and strings are written; by default `utf8`. With `null`, output comes in Buffers. */
  encoding?: string | null;
  /** A `write` of exactly `flowControlPause` or `flowControlResume` pauses or resumes, and is not passed on. */
  handleFlowControl?: boolean;
  /** By default XOFF. */
  flowControlPause?: string;
  /** By default XON. */
  flowControlResume?: string;
  /**
   * After falling behind, it gets every byte that is kept, and not a repaint once it is 1 MiB behind.
   * Its `pause` also holds the program for as long as it lasts, and not for 5 s. By default true for `spawn` and `open`, and false for `attach`.
   */
  lossless?: boolean;
}

/** How to attach to a session that exists. */
export interface AttachOptions extends TerminalOptions {
  /** `write` and `resize` do nothing, queries are taken out of the output, and a close is not undone. */
  readOnly?: boolean;
  /** With `false`, it takes the driver's role from no other client until somebody types. */
  takeOver?: boolean;
}

/** node-pty's options, and those of a session. All but the terminal's own count only when the program is started. */
export interface SpawnOptions extends TerminalOptions, IWindowsPtyForkOptions {
  /** Names the session `APP/KEY`, so that the same call finds it again. Without it, nothing can, and nothing is kept after the exit. */
  key?: string | null;
  /** Runs the program again if it has exited. One that runs is left as it is. */
  restart?: boolean;
  /** The value of `TERM`. */
  name?: string;
  /** By default this process's directory, or on another machine the account's home. */
  cwd?: string;
  /** By default this process's environment; on another machine it is added to the login's. It is never stored. */
  env?: Record<string, string | undefined>;
  /** Variables that are added to `env`, and stored for a restore. */
  storedEnv?: Record<string, string>;
  /** Only this process's own is accepted. */
  uid?: number;
  /** Only this process's own is accepted. */
  gid?: number;
  /** Where its view goes; by default `default`. */
  workspace?: string;
  /** A project tag. */
  project?: string;
  /** Brings its view into the window `main`. */
  focus?: boolean;
  /** The id or name of the session that it is opened from. */
  parent?: string;
  /** The app's own tags. */
  labels?: Record<string, string>;
  /** The colours to report while no terminal drives, such as `{ background: 'rgb:1e1e/1e1e/1e1e' }`. */
  colors?: Record<string, string>;
  /** The kind of agent to run in place of `file`; `args` are added to its command. */
  agent?: string;
  /** The conversation that the agent is to resume. */
  conversation?: string;
  /** Given to the agent at this launch only. */
  prompt?: string;
}

/** A request for an attachment, and what to ask of the host with it. */
export interface Plan {
  request: Request<'session.attach'>;
  role: Role;
}

const TYPES = {
  string: ['key', 'name', 'cwd', 'encoding'],
  number: ['cols', 'rows', 'uid', 'gid'],
  object: ['env', 'storedEnv'],
} as const;

function check(options: SpawnOptions): void {
  for (const [type, names] of Object.entries(TYPES)) {
    for (const name of names) {
      const value = options[name];
      if (value && typeof value !== type) throw new TypeError(`${name} must be a ${type} (not a ${typeof value})`);
    }
  }
  if (options.encoding && !Buffer.isEncoding(options.encoding)) {
    throw new TypeError(`there is no encoding ${JSON.stringify(options.encoding)}`);
  }
}

/** The nearest size that a session can have. */
export function sizeOf(cols: number, rows: number): Size {
  if (![cols, rows].every((count) => count > 0 && count < Infinity)) {
    throw new RangeError('resizing must be done using positive cols and rows');
  }
  const clamp = (count: number, least: number, most: number): number =>
    Math.min(Math.max(Math.trunc(count), least), most);
  return { cols: clamp(cols, 2, 1000), rows: clamp(rows, 1, 500) };
}

function roleOf({ cols = 0, rows = 0, readOnly, takeOver = true }: AttachOptions, lossless: boolean): Role {
  const size = (cols || rows) && !readOnly ? sizeOf(cols || 80, rows || 24) : undefined;
  return { client: `c_${randomBytes(8).toString('hex')}`, size, interactive: !readOnly, takeOver, lossless };
}

/** The session that a key names. One without a key gets a name that nothing else has. */
export function nameOf(app: string, { key }: SpawnOptions): string {
  if (key === '') throw new PtykeepError('bad-input', 'a key cannot be empty');
  return `${app}/${key ?? `unnamed-${randomBytes(6).toString('hex')}`}`;
}

/** Another machine has a directory, an environment and limits of its own, and only `TERM` goes there unasked. */
function inherited({ cwd, env: given, name }: SpawnOptions, isRemote: boolean): Launch {
  const env = given ?? process.env;
  if (isRemote) return { cwd, env: environment(env === process.env ? {} : env, name) };
  return { cwd: resolve(cwd ?? ''), env: environment(env, name), ...umaskAndLimits() };
}

export function planSpawn(
  { app, isRemote }: { app: string; isRemote: boolean },
  session: string,
  file: string,
  args: string[] | string,
  options: SpawnOptions,
): Plan {
  check(options);
  if (!Array.isArray(args)) throw new TypeError('args as a string is not supported on unix.');
  const { uid, gid, workspace, project, focus, parent, labels, colors, agent, conversation, prompt } = options;
  if ([uid ?? -1, gid ?? -1].some((id, at) => id !== -1 && id !== [process.geteuid?.(), process.getegid?.()][at])) {
    throw new PtykeepError(
      'unsupported',
      'a program runs as the user of its installation: `uid` and `gid` cannot differ',
    );
  }
  const open: Launch = {
    command: agent ? args : [file || 'sh', ...args],
    ...inherited(options, isRemote),
    stored_env: options.storedEnv,
    keep_exited: !options.restart,
    // The far end of a link that is down sees no client, though one will be back for the last output.
    discard: typeof options.key !== 'string' && !isRemote,
    view_key: options.key,
    ...{ app, workspace, project, focus, parent, labels, colors, agent, conversation, prompt },
  };
  const role = roleOf(options, options.lossless ?? true);
  return { role, request: new Request('session.attach', { session, open, client: role.client, size: role.size }) };
}

/**
 * A program that prints why another could not be started and exits with 1, as node-pty's child does. It has no key, so
 * that the next `spawn` of that key tries again.
 */
export function failureReport(why: string, options: SpawnOptions): [string, string[], SpawnOptions] {
  const { cols, rows, encoding, workspace } = options;
  return [
    '/bin/sh',
    ['-c', 'printf "%s\\n" "$0"; exit 1', why],
    { cols, rows, encoding, workspace, cwd: '/', env: {} },
  ];
}

/** An attach gives back a view only if the session was closed, and another client or view may have kept it open. */
export function planView({ request }: Plan, { session }: Attachment): Request<'session.open'> | undefined {
  const { app, view_key, workspace, focus } = request.params.open ?? {};
  if (!view_key || session.exit || session.views.some((view) => view.app === app)) return undefined;
  const which = { session: session.id, incarnation: session.incarnation };
  return new Request('session.open', { ...which, app, view_key, workspace, focus, keep_exited: true });
}

export function planAttach(session: string, options: AttachOptions): Plan {
  check(options);
  const role = roleOf(options, options.lossless ?? false);
  const size = role.takeOver ? role.size : undefined;
  const params = { session, client: role.client, read_only: !role.interactive, size };
  return { role, request: new Request('session.attach', params) };
}
