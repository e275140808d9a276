// Keeps a stream going, with control to turn to when the host moves or falls short.

import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

import type { Attachment, Cause, Exit, Snapshot } from './api.js';
import { toBuffer } from './bytes.js';
import type { Control } from './control.js';
import { PtykeepError, asPtykeepError, hasCode } from './error.js';
import { type Size, idNumber } from './frames.js';
import type { Method, Params, Result } from './rpc.js';
import { type Halt, Stream, type Viewer } from './stream.js';
import type { Transport } from './transport.js';

const LONGEST_PAUSE_MS = 250;
/** How long to wait for control before the host is tried again. */
const ASK_MS = 1000;
/** How long output stands still for a control that could fill a gap, and how long its absence is then assumed. */
const CATCH_UP_MS = 5000;
/** A megabyte may cross a link slowly. */
const REMOTE_CATCH_UP_MS = 30_000;
/** A person who is further behind than this is better served by a repaint. */
const WORTH_REPLAYING = 1 << 20;
/** How long a client that leaves waits for the terminal to take its last input. */
const FAREWELL_MS = 2000;

/** How a program ended, as far as that is known. */
export interface Ending {
  code: number | undefined;
  signal: number | undefined;
  cause: Cause;
}

/** Nothing follows `exit` or `dropped`. */
export interface Reader extends Viewer {
  snapshot(snapshot: Snapshot): void;
  /** So many bytes of output will not come. */
  gap(bytes: number): void;
  exit(ending: Ending): void;
  /** Somebody has detached this client, or else the stream cannot go on. */
  dropped(error?: PtykeepError): void;
}

/** What a client asks of the host. */
export interface Role {
  /** Its random id. */
  client: string;
  size: Size | undefined;
  interactive: boolean;
  takeOver: boolean;
  lossless: boolean;
}

function endingOf({ code, signal, cause }: Exit): Ending {
  const numbers: Partial<Record<string, number>> = constants.signals;
  return { code: code ?? undefined, signal: signal ? (numbers[signal] ?? Number(signal.slice(3))) : undefined, cause };
}

export class Link {
  readonly stream: Stream;
  readonly #transport: Transport;
  readonly #control: Control;
  readonly #reader: Reader;
  readonly #lossless: boolean;
  readonly #which: { session: string; incarnation: string };
  readonly #end = new AbortController();
  readonly #running: Promise<void>;
  #controlMissedAt = -Infinity;

  constructor(transport: Transport, control: Control, attachment: Attachment, role: Role, reader: Reader) {
    const { session, snapshot, inside } = attachment;
    const { size, interactive, takeOver, lossless } = role;
    [this.#transport, this.#control, this.#reader, this.#lossless] = [transport, control, reader, lossless];
    this.#which = { session: session.id, incarnation: session.incarnation };
    const ids = { incarnation: idNumber(session.incarnation), client: idNumber(role.client), inside: idNumber(inside) };
    const flags = { interactive, resume: !takeOver, hold: lossless || transport.isRemote };
    this.stream = new Stream({ ...ids, ...flags, size, offset: snapshot.offset }, reader);
    this.#running = this.#run(session.owner.incarnation, Boolean(session.exit))
      .catch((error: unknown) => {
        // Only an incarnation that has ended is replaced, so control's saying so is evidence too.
        if (hasCode(error, 'conflict')) reader.exit({ code: undefined, signal: undefined, cause: 'reported' });
        else if (!this.#isOver()) reader.dropped(asPtykeepError(error));
      })
      .finally(() => this.#stop());
  }

  /** Resolves once a host counts this client, or none will. */
  get begun(): Promise<void> {
    return Promise.race([this.stream.attached, this.#running]);
  }

  /** Hangs up, once the terminal has the last input. */
  async leave(): Promise<void> {
    const timeUp = sleep(FAREWELL_MS, undefined, { signal: this.#end.signal }).catch(() => undefined);
    await Promise.race([this.stream.drain(), timeUp]);
    this.stream.release();
    this.#stop();
    await this.#running;
  }

  #isOver(): boolean {
    return this.#end.signal.aborted;
  }

  #stop(): void {
    this.#end.abort();
    this.stream.hangUp();
    this.stream.watchdog.stop();
  }

  /** With `mustAsk`, the last host refused or was not there, so control has to say where the session is. */
  async #run(host: string | null, mustAsk: boolean): Promise<void> {
    for (let pauseMs = 0; !this.#isOver(); pauseMs = Math.min(2 * pauseMs + 1, LONGEST_PAUSE_MS)) {
      if (pauseMs > 0) await sleep(pauseMs, undefined, { signal: this.#end.signal });
      this.stream.watchdog.expect();
      const session = mustAsk ? await this.#ask('session.get', this.#which, ASK_MS) : undefined;
      if (session?.exit) {
        await this.#catchUp(Infinity);
        continue;
      }
      host = session?.owner.incarnation ?? host;
      const channel = host === null ? undefined : await this.#transport.host(host);
      if (this.#isOver()) return void channel?.destroy();
      mustAsk = !channel;
      if (!channel) continue;
      const began = performance.now();
      this.stream.connect(channel);
      mustAsk = await this.#follow();
      if (performance.now() - began > LONGEST_PAUSE_MS) pauseMs = 0;
    }
  }

  /** Goes on until the connection ends, and gives whether the host was not there or has disowned the session. */
  async #follow(): Promise<boolean> {
    let halt: Halt = await this.stream.follow();
    while (halt.kind === 'gap') {
      await this.#catchUp(halt.tail);
      if (this.#isOver()) return false;
      halt = await this.stream.follow();
    }
    if (halt.kind === 'hung-up') return !this.stream.isGreeted;
    if (halt.kind === 'exit') this.#reader.exit({ code: halt.code, signal: halt.signal, cause: 'reported' });
    else if (halt.why === 'not-mine') return true;
    else if (halt.why === 'detached') this.#reader.dropped();
    else if (halt.why === 'full') this.#reader.dropped(new PtykeepError('conflict', 'the session has its 32 clients'));
    else this.#reader.dropped(new PtykeepError('bad-input', 'the session has not printed that much'));
    this.#stop();
    return false;
  }

  /** Gives nothing if control is away, or cannot tell yet. */
  async #ask<M extends Method>(method: M, params: Params<M>, timeoutMs: number): Promise<Result<M> | undefined> {
    try {
      return await this.#control.call(method, params, { start: false, timeoutMs, signal: this.#end.signal });
    } catch (error) {
      if (!hasCode(error, 'timeout', 'unverifiable', 'failed') || this.#control.closed) throw error;
      return undefined;
    }
  }

  /** Gets to `tail` with control's journal or a snapshot. Without control, the ring's worth is the best there is. */
  async #catchUp(tail: number): Promise<void> {
    const [stream, reader] = [this.stream, this.#reader];
    while (stream.offset < tail && !this.#isOver()) {
      await stream.awaitRoom();
      // Under a flood, waiting for control at each gap would only lead to the next.
      const isMissing = tail < Infinity && performance.now() - this.#controlMissedAt < CATCH_UP_MS;
      if (!isMissing && (await this.#advance(tail))) {
        stream.watchdog.heard();
        continue;
      }
      // If the host has gone too, it may be the link, and control will have the rest.
      if (tail === Infinity || !stream.isConnected) return;
      if (!isMissing) this.#controlMissedAt = performance.now();
      reader.gap(tail - stream.offset);
      stream.offset = tail;
    }
  }

  /** Takes one step towards `tail`, and gives whether control has answered. */
  async #advance(tail: number): Promise<boolean> {
    const [stream, reader, since] = [this.stream, this.#reader, this.stream.offset];
    const patienceMs = this.#transport.isRemote ? REMOTE_CATCH_UP_MS : CATCH_UP_MS;
    if (this.#lossless || tail === Infinity || tail - since <= WORTH_REPLAYING) {
      const output = await this.#ask('session.output', { ...this.#which, since }, patienceMs);
      if (!output) return false;
      if (output.offset <= since) {
        const bytes = toBuffer(output.bytes);
        stream.offset += bytes.length;
        reader.output(bytes, since, false);
        if (output.exit) {
          reader.exit(endingOf(output.exit));
          this.#stop();
        }
        return bytes.length > 0 || this.#isOver();
      }
    }
    const snapshot = await this.#ask('session.snapshot', { ...this.#which, scrollback: true }, patienceMs);
    if (!snapshot || snapshot.offset <= since) return false;
    reader.gap(snapshot.offset - since);
    reader.snapshot(snapshot);
    stream.offset = snapshot.offset;
    return true;
  }
}
