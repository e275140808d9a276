// Calls to control, through its restarts.

import { EventEmitter, setMaxListeners } from 'node:events';

import { Connection, type Pending, unanswered } from './connection.js';
import { PtykeepError } from './error.js';
import { announce, eventOf } from './listeners.js';
import { type Method, type Params, Request, type Result, errorOf, parseResponse } from './rpc.js';
import type { Transport } from './transport.js';

/** Longer than any request takes that does not wait for a program; a kill takes up to four seconds. */
export const REQUEST_TIMEOUT_MS = 15_000;
/** For one request. The first may be retired with its last session just then. */
const MOST_HOSTS = 2;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** How one call is made. */
export interface CallOptions {
  /** Stops waiting for the answer. The request may still be carried out. */
  signal?: AbortSignal;
  /** By default 15 s, and no limit for a method that waits for a program. */
  timeoutMs?: number;
  /** With `false`, a control that was stopped on purpose or has never run is waited for, and not started. */
  start?: boolean;
}

const LONG_POLLS = ['session.wait', 'session.wait_many', 'session.restore', 'session.run', 'session.await_switch'];

/** Control gives these up when their connection ends, which is the only way to withdraw one. */
function isLongPoll({ method, params }: Request): boolean {
  return LONG_POLLS.includes(method) || ('wait' in params && params.wait === true);
}

/** Control has no host with this process's restrictions, and starting control as its child starts one. */
function wantsHost(error: unknown): boolean {
  return error instanceof PtykeepError && error.code === 'conflict' && error.field === 'context';
}

export class Control {
  readonly #transport: Transport;
  readonly #emitter = new EventEmitter().setMaxListeners(0);
  readonly #shared: Connection;
  readonly #closing = new AbortController();
  readonly #underWay = new Set<Promise<unknown>>();
  #connected = false;

  readonly onConnection = eventOf<boolean>(this.#emitter, 'connection');

  constructor(transport: Transport) {
    this.#transport = transport;
    this.#shared = this.#connection();
    setMaxListeners(0, this.#closing.signal);
  }

  get connected(): boolean {
    return this.#connected;
  }

  get closed(): boolean {
    return this.#closing.signal.aborted;
  }

  /** Whether it is known to have been stopped on purpose. */
  get isStopped(): boolean {
    return this.#transport.isControlStopped?.() ?? false;
  }

  #connection(): Connection {
    return new Connection(this.#transport, (connected) => {
      if (connected === this.#connected || this.closed) return;
      this.#connected = connected;
      announce(this.#emitter, 'connection', connected);
    });
  }

  async call<M extends Method>(method: M, params: Params<M>, options?: CallOptions): Promise<Result<M>> {
    return this.send(new Request(method, params), options);
  }

  /** Without `repeat`, the end of the connection that it was sent on is an `outcome-unknown`. */
  async send<M extends Method>(request: Request<M>, options: CallOptions = {}, repeat = true): Promise<Result<M>> {
    for (let hosts = 0; ; hosts++) {
      try {
        return await this.#attempt(request, options, repeat, hosts > 0);
      } catch (error) {
        if (hosts === MOST_HOSTS || !wantsHost(error)) throw error;
        await this.#transport.startControl('command');
      }
    }
  }

  /** Another machine looks for a host with the login's context at each new connection. */
  async #attempt<M extends Method>(
    request: Request<M>,
    options: CallOptions,
    repeat: boolean,
    isFresh: boolean,
  ): Promise<Result<M>> {
    const isLong = isLongPoll(request);
    const waits = isLong || request.method === 'session.send' || request.method === 'host.upgrade';
    const endsAtClose = waits || options.start === false;
    const signals = [options.signal, endsAtClose ? this.#closing.signal : undefined].filter((it) => it !== undefined);
    for (const signal of [...signals, this.#closing.signal]) signal.throwIfAborted();
    const timeoutMs = options.timeoutMs ?? (waits ? Infinity : REQUEST_TIMEOUT_MS);
    const connection = isLong || isFresh ? this.#connection() : this.#shared;
    const undo: (() => void)[] = [];
    const answer = new Promise<unknown>((resolve, reject) => {
      const giveUp = (error: Error): void => {
        withdraw();
        reject(error);
      };
      const pending: Pending = {
        request,
        need: options.start === false ? 'reconnect' : 'command',
        resolve,
        reject,
        lost() {
          if (!repeat) giveUp(new PtykeepError('outcome-unknown', 'control has gone away'));
          // Whoever only waits must not undo a `control stop`.
          if (isLong) pending.need = 'reconnect';
        },
      };
      const withdraw = connection.send(pending);
      if (timeoutMs <= LONGEST_TIMER_MS) {
        const timer = setTimeout(() => giveUp(unanswered(request, connection.outage)), timeoutMs);
        undo.push(() => clearTimeout(timer));
      }
      for (const signal of signals) {
        const abort = (): void => giveUp(signal.reason as Error);
        signal.addEventListener('abort', abort);
        undo.push(() => signal.removeEventListener('abort', abort));
      }
    });
    this.#underWay.add(answer);
    try {
      return (await answer) as Result<M>;
    } finally {
      this.#underWay.delete(answer);
      for (const step of undo) step();
      if (connection !== this.#shared) connection.close();
    }
  }

  /** Blocks until it is answered. */
  sendSync<M extends Method>(request: Request<M>): Result<M> {
    const [answer] = this.sendAllSync([request]);
    if (answer instanceof Error) throw answer;
    return answer as Result<M>;
  }

  /** Blocks until all are answered, and gives each one's result or error. */
  sendAllSync(requests: Request[]): unknown[] {
    const lines = this.#transport.exchangeSync(requests.map((request, index) => request.line(index + 1)).join(''));
    const responses = lines.split('\n').filter(Boolean).map(parseResponse);
    return requests.map((request, index) => {
      const response = responses.find(({ id }) => id === index + 1) ?? responses.find(({ id }) => id === null);
      return response ? (errorOf(response) ?? response.result) : unanswered(request);
    });
  }

  /** Takes no more calls, withdraws those that may wait for ever, and lets the others finish. */
  async close(): Promise<void> {
    this.#closing.abort(disconnected());
    this.#connected = false;
    await Promise.allSettled(this.#underWay);
    this.#shared.close();
  }
}

export function disconnected(): PtykeepError {
  return new PtykeepError('failed', 'this client has been disconnected');
}
