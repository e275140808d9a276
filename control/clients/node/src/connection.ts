// Requests to control that share a socket, and are sent again in their order on each new one.

import { setTimeout as sleep } from 'node:timers/promises';

import { PtykeepError } from './error.js';
import { HELLO, type Request, type Response, errorOf, parseResponse } from './rpc.js';
import type { Channel, Need, Transport } from './transport.js';

const HELLO_ID = 0;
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

export class Connection {
  readonly #transport: Transport;
  readonly #observe: (connected: boolean) => void;
  readonly #pending = new Map<number, Pending>();
  #channel: Channel | undefined;
  #connecting = false;
  #lastId = HELLO_ID;
  #pauseMs = 0;

  constructor(transport: Transport, observe: (connected: boolean) => void) {
    this.#transport = transport;
    this.#observe = observe;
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

  /** For when nothing is pending. */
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
        const channel = (await this.#transport.control()) ?? (await this.#startControl());
        if (channel && this.#pending.size > 0) this.#use(channel);
        else channel?.destroy();
      }
    } catch (error) {
      this.#fail(error);
    } finally {
      this.#connecting = false;
    }
  }

  async #startControl(): Promise<Channel | undefined> {
    this.#observe(false);
    if (this.#pending.size === 0) return undefined;
    const isCommand = ({ need }: Pending): boolean => need === 'command';
    try {
      await this.#transport.startControl([...this.#pending.values()].some(isCommand) ? 'command' : 'reconnect');
    } catch (error) {
      this.#fail(error, isCommand);
    }
    return this.#transport.control();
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
      for (const pending of [...this.#pending.values()]) pending.lost();
      void this.#connect();
    });
    channel.write(HELLO.line(HELLO_ID) + [...this.#pending].map(([id, { request }]) => request.line(id)).join(''));
  }

  #hear(response: Response): void {
    const error = errorOf(response);
    if (typeof response.id === 'number' && response.id !== HELLO_ID) {
      this.#pauseMs = 0;
      const pending = this.#take(response.id);
      if (error) pending?.reject(error);
      else pending?.resolve(response.result);
    } else if (error) {
      this.#fail(error);
      this.close();
    } else if (response.id === HELLO_ID) {
      this.#observe(true);
    }
  }
}

/** The error for a request that has had its time. */
export function unanswered(request: Request): PtykeepError {
  const message = 'control does not answer: see `ptykeep status` and `ptykeep logs`';
  if (!request.isKeyed) return new PtykeepError('timeout', message);
  return new PtykeepError('outcome-unknown', `${message}; the request may still be carried out`);
}
