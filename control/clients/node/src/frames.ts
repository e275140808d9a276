// The host's handshake and terminal stream as bytes. docs/protocol.md describes them.

import { PtykeepError } from './error.js';

/** The most input or output in one frame, and the most input that may be unacknowledged. */
export const CHUNK = 65_536;
const LONGEST_PAYLOAD = 65_600;
const HEADER = 6;
const MAGIC = 'PTYK';
const CAN_PAUSE = 4;

export interface Size {
  cols: number;
  rows: number;
}

export interface Attach {
  incarnation: bigint;
  client: bigint;
  offset: number;
  inside: bigint;
  size: Size | undefined;
  interactive: boolean;
  resume: boolean;
  hold: boolean;
}

export type FromClient =
  | { kind: 'hello'; min: number; max: number }
  | ({ kind: 'attach' } & Attach)
  | { kind: 'input'; position: number; typed: boolean; confirm: boolean; bytes: Uint8Array }
  | { kind: 'reply'; sequence: number; bytes: Uint8Array }
  | { kind: 'resize'; size: Size }
  | { kind: 'pause'; paused: boolean };

export type FromHost =
  | { kind: 'welcome'; min: number; max: number; canPause: boolean; version: string }
  | { kind: 'attached' | 'taken'; position: number; doubtful: number }
  | { kind: 'output'; offset: number; bytes: Buffer }
  | { kind: 'state'; size: Size; driver: bigint }
  | { kind: 'gap'; tail: number }
  | { kind: 'exit'; code: number | undefined; signal: number | undefined }
  | { kind: 'closed'; why: 'not-mine' | 'detached' | 'full' | 'bad-offset' };

/** The number that an id such as `i_00c0ffee00c0ffee` spells; 0 for none. */
export function idNumber(id: string | null | undefined): bigint {
  return id ? BigInt(`0x${id.slice(id.indexOf('_') + 1)}`) : 0n;
}

function start(kind: number, fixed: number, tail?: Uint8Array): Buffer {
  const length = fixed + (tail?.length ?? 0);
  const out = Buffer.allocUnsafe(HEADER + length).fill(0, HEADER, HEADER + fixed);
  out.writeUInt32LE(length, 0);
  out.writeUInt16LE(kind, 4);
  if (tail) out.set(tail, HEADER + fixed);
  return out;
}

function writeCount(out: Buffer, count: number, at: number): void {
  out.writeUInt32LE(count % 2 ** 32, at);
  out.writeUInt32LE(Math.floor(count / 2 ** 32), at + 4);
}

function readCount(bytes: Buffer, at: number): number {
  return bytes.readUInt32LE(at) + bytes.readUInt32LE(at + 4) * 2 ** 32;
}

function writeSize(out: Buffer, size: Size | undefined, at: number): void {
  out.writeUInt16LE(size?.cols ?? 0, at);
  out.writeUInt16LE(size?.rows ?? 0, at + 2);
}

export function encode(frame: FromClient): Buffer {
  let out: Buffer;
  switch (frame.kind) {
    case 'hello':
      out = start(1, 17);
      out.write(MAGIC, HEADER);
      out.writeUInt16LE(frame.min, HEADER + 4);
      out.writeUInt16LE(frame.max, HEADER + 6);
      return out;
    case 'attach':
      out = start(16, 37);
      out.writeBigUInt64LE(frame.incarnation, HEADER);
      out.writeBigUInt64LE(frame.client, HEADER + 8);
      writeCount(out, frame.offset, HEADER + 16);
      out.writeBigUInt64LE(frame.inside, HEADER + 24);
      writeSize(out, frame.size, HEADER + 32);
      out[HEADER + 36] = (frame.interactive ? 1 : 0) | (frame.resume ? 2 : 0) | (frame.hold ? 4 : 0);
      return out;
    case 'input':
      out = start(17, 9, frame.bytes);
      writeCount(out, frame.position, HEADER);
      out[HEADER + 8] = (frame.typed ? 1 : 0) | (frame.confirm ? 2 : 0);
      return out;
    case 'reply':
      out = start(18, 8, frame.bytes);
      writeCount(out, frame.sequence, HEADER);
      return out;
    case 'resize':
      out = start(19, 4);
      writeSize(out, frame.size, HEADER);
      return out;
    case 'pause':
      out = start(20, 1);
      out[HEADER] = frame.paused ? 1 : 0;
      return out;
  }
}

export function brokenProtocol(what: string): PtykeepError {
  return new PtykeepError('failed', `the host broke the protocol: ${what}`);
}

const REFUSALS = [undefined, 'not-mine', 'detached', 'full', 'bad-offset'] as const;

function decode(kind: number, body: Buffer): FromHost {
  const { length } = body;
  if (kind === 33 && length >= 8) return { kind: 'output', offset: readCount(body, 0), bytes: body.subarray(8) };
  if (kind === 2 && length >= 32 && body.toString('latin1', 0, 4) === MAGIC) {
    return {
      kind: 'welcome',
      min: body.readUInt16LE(4),
      max: body.readUInt16LE(6),
      canPause: (body.readUInt8(8) & CAN_PAUSE) !== 0,
      version: body.toString('utf8', 32),
    };
  }
  if ((kind === 32 || kind === 35) && length === 16) {
    return { kind: kind === 32 ? 'attached' : 'taken', position: readCount(body, 0), doubtful: readCount(body, 8) };
  }
  if (kind === 34 && length === 12) {
    const size = { cols: body.readUInt16LE(0), rows: body.readUInt16LE(2) };
    return { kind: 'state', size, driver: body.readBigUInt64LE(4) };
  }
  if (kind === 36 && length === 8) return { kind: 'gap', tail: readCount(body, 0) };
  if (kind === 37 && length === 2) {
    return { kind: 'exit', code: body[1] === 1 ? body[0] : undefined, signal: body[1] === 2 ? body[0] : undefined };
  }
  const why = kind === 38 && length === 1 ? REFUSALS[body.readUInt8(0)] : undefined;
  if (why) return { kind: 'closed', why };
  throw brokenProtocol(`a frame of kind ${kind} with ${length} bytes`);
}

/** Cuts the host's bytes into frames. Only a frame that spans two reads is copied. */
export class Inbox {
  readonly #reads: Buffer[] = [];
  #length = 0;

  push(bytes: Buffer): void {
    this.#reads.push(bytes);
    this.#length += bytes.length;
  }

  next(): FromHost | undefined {
    if (this.#length < HEADER) return undefined;
    const header = this.#front(HEADER);
    const end = HEADER + header.readUInt32LE(0);
    if (end > HEADER + LONGEST_PAYLOAD) throw brokenProtocol(`a frame of ${end} bytes`);
    if (this.#length < end) return undefined;
    const front = this.#front(end);
    if (front.length === end) this.#reads.shift();
    else this.#reads[0] = front.subarray(end);
    this.#length -= end;
    return decode(front.readUInt16LE(4), front.subarray(HEADER, end));
  }

  /** Makes the first read at least so long, out of those behind it. */
  #front(length: number): Buffer {
    const [first] = this.#reads;
    if (first && first.length >= length) return first;
    const joined = Buffer.concat(this.#reads, length);
    for (let left = length; left > 0;) {
      const read = this.#reads.shift() ?? joined;
      if (read.length > left) this.#reads.unshift(read.subarray(left));
      left -= read.length;
    }
    this.#reads.unshift(joined);
    return joined;
  }
}
