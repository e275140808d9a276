// One pane's stream, and the account of its input. Once some may be missing, a session takes no more until its user has been
// told: the rest of a line could do what the whole would not.

import type { Link, Listener } from '../link.js';
import type { FromServer, News, Order } from '../protocol.js';
import { Store } from '../store.js';

/** Whole characters, and few enough for one message. */
const PIECE = /[^]{1,32768}/gu;

/** By session, what its user has yet to acknowledge. */
export const losses = new Store<Record<string, string>>({});

export function noteLoss(session: string, text: string): void {
  if (!(session in losses.value)) losses.set({ ...losses.value, [session]: text });
}

export function forgetLoss(session: string): void {
  losses.set(Object.fromEntries(Object.entries(losses.value).filter(([id]) => id !== session)));
}

export interface Sink {
  handleNews(news: News): void;
  handleOutput(bytes: Uint8Array): void;
}

let lastPane = 0;

export class Stream implements Listener {
  private readonly pane = ++lastPane;
  private sent = 0;
  private taken = 0;
  private losses = 0;

  constructor(
    private readonly link: Link,
    private readonly session: string,
    private sink: Sink | undefined,
  ) {
    link.listeners.add(this);
    link.send({ type: 'watch', pane: this.pane, session });
  }

  get isWaiting(): boolean {
    return this.taken < this.sent;
  }

  order(order: Order): boolean {
    return this.link.listeners.has(this) && this.link.send({ type: 'order', pane: this.pane, order });
  }

  type(data: string, binary: boolean, typed: boolean): void {
    const isAhead = (other: Listener): boolean =>
      other instanceof Stream && other !== this && other.session === this.session && other.isWaiting;
    if ([...this.link.listeners].some(isAhead))
      return noteLoss(this.session, 'Earlier input is still waiting, and what you typed was not sent.');
    for (const piece of data.match(PIECE) ?? []) {
      if (!this.order({ type: 'input', data: piece, binary, typed, losses: this.losses }))
        return noteLoss(this.session, 'The server was away, and what you typed was not sent.');
      this.sent++;
    }
  }

  /** It listens on until it knows what has become of its input. */
  close(): void {
    this.sink = undefined;
    this.link.send({ type: 'unwatch', pane: this.pane });
    if (!this.isWaiting) this.link.listeners.delete(this);
  }

  handleMessage(message: FromServer): void {
    if (message.type !== 'pane' || message.pane !== this.pane) return;
    if (message.news.type === 'taken') this.taken = message.news.count;
    if (message.news.type === 'loss') {
      this.losses++;
      noteLoss(this.session, message.news.text);
    }
    if (this.sink) this.sink.handleNews(message.news);
    else if (!this.isWaiting) this.link.listeners.delete(this);
  }

  handleOutput(pane: number, bytes: Uint8Array): void {
    if (pane === this.pane) this.sink?.handleOutput(bytes);
  }

  handleClose(): void {
    if (this.isWaiting)
      noteLoss(this.session, 'The server went away, and the last that you typed may not have arrived.');
    this.taken = this.sent;
    this.link.listeners.delete(this);
  }
}
