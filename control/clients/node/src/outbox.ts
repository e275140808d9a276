// What a client has to tell the host. It outlives its connections: each new one goes on at the same byte.

import { ByteQueue } from './bytes.js';
import { CHUNK, type FromClient } from './frames.js';

/** Replies are not acknowledged, so the last few are sent again on each connection; the host drops repeats. */
const REPLIES_KEPT = 32;

export class Outbox {
  /** Input from `#taken` on, kept until the host says that the terminal has it. */
  readonly #input = new ByteQueue();
  #taken = 0;
  #doubtful = 0;
  /** Input below this position has been sent on this connection. */
  #sent = 0;
  #typedUntil = 0;
  #confirmDue = false;
  #replies: FromClient[] = [];
  #repliesDue = 0;

  /** How much input the terminal is not yet known to have taken. */
  get unconfirmed(): number {
    return this.#input.length;
  }

  /** Only what a person `typed` makes this client the driver. */
  write(bytes: Uint8Array, typed: boolean): void {
    this.#input.push(bytes);
    if (typed) this.#typedUntil = this.#taken + this.#input.length;
  }

  /** The answer to the query that ends at the offset `sequence`. */
  reply(sequence: number, bytes: Uint8Array): void {
    this.#replies.push({ kind: 'reply', sequence, bytes });
    this.#repliesDue += 1;
  }

  /** Asks the host to say when the terminal has taken all input so far. */
  confirm(): void {
    this.#confirmDue = this.#input.length > 0;
  }

  /** A frame that a working host answers at once, since it repeats what was taken. */
  ping(): FromClient {
    return { kind: 'input', position: this.#taken, typed: false, confirm: true, bytes: new Uint8Array() };
  }

  /** Takes the host's count, and gives how many bytes have come into doubt. */
  acknowledge(position: number, doubtful: number): number {
    // A host that has forgotten this client cannot say what arrived, so none of it is sent again.
    const forgotten = position < this.#taken;
    const done = (forgotten ? this.#sent : position) - this.#taken;
    const inDoubt = forgotten ? done : Math.max(0, doubtful - this.#doubtful);
    this.#input.drop(done);
    this.#taken += done;
    this.#doubtful = doubtful;
    this.#sent = Math.max(this.#sent, this.#taken);
    return inDoubt;
  }

  /** Goes back to what has not been acknowledged, once a host has answered an attach. */
  rewind(): void {
    this.#sent = this.#taken;
    this.#repliesDue = this.#replies.length;
    this.confirm();
  }

  /** Gives out the frames that can be sent now. */
  transmit(send: (frame: FromClient) => void): void {
    if (this.#repliesDue > 0) {
      this.#replies.slice(-this.#repliesDue).forEach(send);
      this.#replies = this.#replies.slice(-REPLIES_KEPT);
      this.#repliesDue = 0;
    }
    const [from, to] = [this.#sent - this.#taken, Math.min(this.#input.length, CHUNK)];
    const confirm = this.#confirmDue && to === this.#input.length;
    if (from >= to && !confirm) return;
    const [position, typed] = [this.#sent, this.#typedUntil > this.#sent];
    this.#sent += to - from;
    this.#confirmDue &&= !confirm;
    send({ kind: 'input', position, typed, confirm, bytes: this.#input.view(from, to) });
  }
}
