import type { Bytes } from './api.js';

/** The bytes that the API gives as text or in base64. */
export function toBuffer(bytes: Bytes): Buffer {
  return typeof bytes === 'string' ? Buffer.from(bytes) : Buffer.from(bytes.base64, 'base64');
}

const EMPTY = Buffer.alloc(0);
const SMALLEST = 1024;

/** Bytes that are added at one end and dropped at the other, each in constant time on average. */
export class ByteQueue {
  #room = EMPTY;
  #start = 0;
  #end = 0;

  get length(): number {
    return this.#end - this.#start;
  }

  push(bytes: Uint8Array): void {
    if (this.#end + bytes.length > this.#room.length) {
      const room = Buffer.allocUnsafeSlow(Math.max(SMALLEST, 2 * this.length + bytes.length));
      this.#end = this.#room.copy(room, 0, this.#start, this.#end);
      this.#start = 0;
      this.#room = room;
    }
    this.#room.set(bytes, this.#end);
    this.#end += bytes.length;
  }

  drop(count: number): void {
    this.#start += Math.min(count, this.length);
    if (this.length === 0) [this.#room, this.#start, this.#end] = [EMPTY, 0, 0];
  }

  view(from: number, to: number): Buffer {
    return this.#room.subarray(this.#start + from, this.#start + to);
  }
}
