// What a terminal asks of control when its program is signalled or exits, and when its app lets go of it.

import { randomBytes } from 'node:crypto';

import type { Session, Waited } from './api.js';
import type { Endings, Script, Step, Steps } from './endings.js';
import { asPtykeepError } from './error.js';
import { Request } from './rpc.js';

/** Whoever sends one of these is done with the terminal. */
const FINAL_SIGNALS = ['SIGHUP', 'SIGTERM', 'SIGKILL'];
/** How long a signalled program has to exit, before it is taken to run on. */
const EXIT_TIMEOUT_MS = 1000;

export function warn(error: unknown): void {
  process.emitWarning(asPtykeepError(error));
}

function only(step: Step): Script {
  return function* (): Steps {
    yield step;
  };
}

export class Lifecycle {
  readonly #endings: Endings;
  readonly #app: string;
  readonly #name: string;
  readonly #which: { session: string; incarnation: string };
  readonly #isKeyless: boolean;
  #hasExited: boolean;
  /** Set once a final signal has been sent. It drops what was reserved for that. */
  #cancelReserve: (() => void) | undefined;

  constructor(endings: Endings, app: string, session: Session, isKeyless: boolean) {
    this.#endings = endings;
    this.#app = app;
    this.#name = session.name;
    this.#which = { session: session.id, incarnation: session.incarnation };
    this.#isKeyless = isKeyless;
    this.#hasExited = Boolean(session.exit);
  }

  get hasExited(): boolean {
    return this.#hasExited;
  }

  /** Nothing could find a session without a key, so once the host counts its client, only that is to keep it. */
  begin(attached: Promise<void>): void {
    if (!this.#isKeyless) return;
    const [close, discard] = [this.#close(), this.#close({ discard: true })];
    const script = function* (isProcessExiting: boolean): Steps {
      yield isProcessExiting ? discard : close;
    };
    this.#send(script, attached);
  }

  /** Signals the leader alone, by default with SIGHUP. */
  kill(signal: string | undefined): void {
    const isFinal = signal === undefined || FINAL_SIGNALS.includes(signal);
    if (this.#hasExited) {
      if (isFinal && !this.#isKeyless) this.#send(only(this.#close()));
      return;
    }
    const step: Step = { request: new Request('session.signal', { ...this.#which, signal: signal ?? 'SIGHUP' }) };
    if (signal === undefined && !this.#isKeyless) {
      const freeKey = this.#freeKey();
      return this.#send(function* (isProcessExiting): Steps {
        yield step;
        yield* freeKey(isProcessExiting);
      });
    }
    this.#send(only(step));
    if (!isFinal) return;
    const script = this.#isKeyless ? this.#discardAtExit() : this.#freeKey();
    this.#cancelReserve ??= this.#endings.reserve(this.#name, script, { isDueAtExit: this.#isKeyless });
  }

  /** The terminal has the exit, and all output before it. */
  handleExit(): void {
    this.#hasExited = true;
    this.#cancelReserve?.();
    if (this.#isKeyless) this.#send(only(this.#discard()));
    else if (this.#cancelReserve) this.#send(only(this.#close()));
  }

  /** The terminal will read no more. */
  handleDetach(left: Promise<void>): void {
    const wasKilled = this.#cancelReserve !== undefined;
    this.#cancelReserve?.();
    this.#cancelReserve = undefined;
    if (this.#isKeyless && !this.#hasExited)
      this.#send(wasKilled ? this.#discardAtExit() : only(this.#discard()), left);
  }

  /** Drops the app's view. */
  close(left: Promise<void>): Promise<void> {
    return this.#endings.send(this.#name, only(this.#close()), left);
  }

  #send(script: Script, after?: Promise<void>): void {
    this.#endings.send(this.#name, script, after).catch(warn);
  }

  #close(options: { discard?: boolean } = {}): Step {
    return { request: new Request('session.close', { ...this.#which, app: this.#app, ...options }) };
  }

  #discard(): Step {
    return { ...this.#close({ discard: true }), isOptional: true };
  }

  #awaitExit(): Step {
    return { request: new Request('session.wait', { ...this.#which, until: 'exit', timeout_ms: EXIT_TIMEOUT_MS }) };
  }

  #discardAtExit(): Script {
    const [wait, discard] = [{ ...this.#awaitExit(), isOptional: true }, this.#discard()];
    return function* (): Steps {
      yield wait;
      yield discard;
    };
  }

  /** A session that has exited and is closed gives up its name. One that runs on, or that another app shows, is renamed. */
  #freeKey(): Script {
    const [close, wait] = [this.#close(), this.#awaitExit()];
    const name = `${this.#app}/killed-${randomBytes(6).toString('hex')}`;
    const rename: Step = { request: new Request('session.rename', { ...this.#which, name }) };
    return function* (): Steps {
      yield close;
      const session = ((yield wait) as Waited | undefined)?.session;
      if (session && !(session.exit && session.closed)) yield rename;
    };
  }
}
