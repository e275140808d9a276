// Requests to control that share a socket, and are sent again in their order on each new one.

import { setTimeout as sleep } from 'node:timers/promises';

import { PtykeepError } from './error.js';
import { HELLO, type Request, type Response, errorOf, parseResponse } from './rpc.js';
import type { Channel, Need, Transport } from './transport.js';

const HELLO_ID = 0;
/** The number of the error with which a bridge says that its link is down, and that nothing was sent. */
const UNREACHED = -32001;
const LONGEST_PAUSE_MS = 250;

/** A request that has no answer yet. */
export interface Pending {
  readonly request: Request;
  need: Need;
  /** The connection that it was sent on has ended. */
  lost(): void;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

function isCommand({ need }: Pending): boolean {
  return need === 'command';
}

export class Connection {
  readonly #transport: Transport;
  readonly #observe: (connected: boolean) => void;
  readonly #pending = new Map<number, Pending>();
  #channel: Channel | undefined;
  #connecting = false;
  #lastId = HELLO_ID;
  #pauseMs = 0;
  /** Those that may have reached control. */
  readonly #lost = new WeakSet<Pending>();
  #outage: PtykeepError | undefined;

  constructor(transport: Transport, observe: (connected: boolean) => void) {
    this.#transport = transport;
    this.#observe = observe;
  }

  /** Why the other machine was out of reach at the last attempt, if it was. */
  get outage(): PtykeepError | undefined {
    return this.#outage;
  }

  /** Gives the function that withdraws it. */
  send(pending: Pending): () => void {
    const id = ++this.#lastId;
    this.#pending.set(id, pending);
    if (this.#channel) {
      this.#channel.ref();
      this.#channel.write(pending.request.line(id));
    } else {
      void this.#connect();
    }
    return () => void this.#take(id);
  }

  /** What is pending is not sent again until something else is. */
  close(): void {
    this.#channel?.destroy();
    this.#channel = undefined;
  }

  #take(id: number): Pending | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    if (this.#pending.size === 0) this.#channel?.unref();
    return pending;
  }

  #fail(error: unknown, isMeant: (pending: Pending) => boolean = () => true): void {
    for (const [id, pending] of this.#pending) if (isMeant(pending)) this.#take(id)?.reject(error);
  }

  async #connect(): Promise<void> {
    if (this.#connecting) return;
    this.#connecting = true;
    try {
      while (!this.#channel && this.#pending.size > 0) {
        if (this.#pauseMs > 0) await sleep(this.#pauseMs);
        this.#pauseMs = Math.min(2 * this.#pauseMs + 1, LONGEST_PAUSE_MS);
        const channel = (await this.#transport.control(this.#need())) ?? (await this.#startControl());
        if (channel && this.#pending.size > 0) this.#use(channel);
        else channel?.destroy();
      }
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#connecting = false;
    }
  }

  #need(): Need {
    return [...this.#pending.values()].some(isCommand) ? 'command' : 'reconnect';
  }

  async #startControl(): Promise<Channel | undefined> {
    this.#observe(false);
    if (this.#pending.size === 0) return undefined;

    try {
      await this.#transport.startControl(this.#need());
    } catch (error) {
      this.#fail(error, isCommand);
    }
    return this.#transport.control(this.#need());
  }

  #use(channel: Channel): void {
    this.#channel = channel;
    let unfinished = '';
    channel.setEncoding('utf8');
    channel.on('data', (text: string) => {
      const lines = text.split('\n');
      const rest = lines.pop() ?? '';
      for (const line of lines) {
        this.#hear(parseResponse(unfinished + line));
        unfinished = '';
      }
      unfinished += rest;
    });
    channel.on('error', () => channel.destroy());
    channel.on('close', () => {
      if (this.#channel !== channel) return;
      this.#channel = undefined;
      this.#observe(false);
      for (const pending of [...this.#pending.values()]) {
        this.#lost.add(pending);
        pending.lost();
      }
      void this.#connect();
    });
    channel.write(HELLO.line(HELLO_ID) + [...this.#pending].map(([id, { request }]) => request.line(id)).join(''));
  }

  #hear(response: Response): void {
    const error = errorOf(response);
    for (const warning of response.warnings ?? []) process.emitWarning(warning, 'PtykeepWarning');
    if (typeof response.id === 'number' && response.id !== HELLO_ID) {
      this.#pauseMs = 0;
      const pending = this.#take(response.id);
      if (error) pending?.reject(error);
      else pending?.resolve(response.result);
    } else if (error && response.error?.code === UNREACHED) {
      this.#outage = error;
      this.#fail(error, (pending) => isCommand(pending) && !this.#lost.has(pending));
      this.close();
      this.#observe(false);
      void this.#connect();
    } else if (error) {
      this.#fail(error);
      this.close();
    } else if (response.id === HELLO_ID) {
      this.#outage = undefined;
      this.#observe(true);
    }
  }
}

/** The error for a request that has had its time. */
export function unanswered(request: Request, outage?: PtykeepError): PtykeepError {
  const message = outage?.message ?? 'control does not answer: see `ptykeep status` and `ptykeep logs`';
  if (!request.isKeyed) return outage ?? new PtykeepError('timeout', message);
  return new PtykeepError('outcome-unknown', `${message}; the request may still be carried out`);
}
