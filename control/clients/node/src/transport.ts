import type { Duplex } from 'node:stream';

/** A byte stream that can be kept from holding the process open. */
export interface Channel extends Duplex {
  ref(): unknown;
  unref(): unknown;
}

/** Why control is wanted: a `command` starts it even if it was stopped on purpose, a `reconnect` only if it crashed. */
export type Need = 'command' | 'reconnect';

/** How an installation is reached. Nothing else in the client knows where that is. */
export interface Transport {
  /** Paths, pids and the environment mean nothing there. */
  readonly isRemote: boolean;
  /** Gives nothing if control is not there now, and throws if trying again is of no use. */
  control(need: Need): Promise<Channel | undefined>;
  /** Gives nothing if the host is not there now. */
  host(id: string): Promise<Channel | undefined>;
  startControl(need: Need): Promise<void>;
  /** Whether control was stopped on purpose, if that can be told at once. */
  isControlStopped?(): boolean;
  /** Gives lines of JSON-RPC to control, which is started if need be, and blocks until it has all the answers. */
  exchangeSync(lines: string): string;
  /** What a command of the installation's own CLI prints with `--json`; nothing if there is no installation. */
  query(command: string[]): Promise<unknown>;
  /** What a command of the app's executable, which need not be the installation's, prints with `--json`. */
  install(command: string[]): Promise<unknown>;
  /** The program in the foreground of a leader's terminal, if that can be told at once. */
  foreground?(leader: number): string | undefined;
  /** Lets go of what it has started. */
  close?(): void;
}
