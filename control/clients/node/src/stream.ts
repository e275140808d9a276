// One client's side of one incarnation's stream. It outlives its connections: each goes on at the same byte, both ways.

import { VERSION } from './api.js';
import { PtykeepError } from './error.js';
import { type Attach, type FromClient, type FromHost, Inbox, type Size, brokenProtocol, encode } from './frames.js';
import { Outbox } from './outbox.js';
import type { Channel } from './transport.js';
import { Watchdog } from './watchdog.js';

const PROTOCOL = 1;
/** The host lets the program go on five seconds after the last `pause` frame. */
const REPEAT_PAUSE_MS = 1000;

/** Whoever shows the stream. */
export interface Viewer {
  /** `driver` says whether this client's terminal is to answer the queries in it. */
  output(bytes: Buffer, offset: number, driver: boolean): void;
  state(size: Size, driver: boolean): void;
  /** So many bytes of input were in flight when a host was killed. */
  doubt(bytes: number): void;
  contact(inContact: boolean): void;
  /** Gives a promise if no more is wanted until then. */
  room(): Promise<void> | undefined;
  /** Whether the program is to wait for as long as there is no room. */
  holdsProgram(): boolean;
}

/** Why no more output comes. After a `gap` the connection still takes input. */
export type Halt = Extract<FromHost, { kind: 'gap' | 'exit' | 'closed' }> | { kind: 'hung-up' };

/**
 * Node destroys a socket whose write fails, with all that is still unread in it. That would lose the last frame of a host
 * that has just hung up. So while the channel is being read, a failed write is ignored, and the reading finds the end.
 */
function readToEndDespiteFailedWrites(channel: Channel): void {
  type Done = (error?: Error | null) => void;
  const ignoring =
    (done: Done): Done =>
    (error) =>
      done(channel.isPaused() ? error : undefined);
  const [write, writev] = [channel._write.bind(channel), channel._writev?.bind(channel)];
  channel._write = (chunk, encoding, done) => write(chunk, encoding, ignoring(done));
  if (writev) channel._writev = (chunks, done) => writev(chunks, ignoring(done));
}

export class Stream {
  readonly outbox = new Outbox();
  readonly watchdog: Watchdog;
  /** Resolves when a host first answers. */
  readonly attached: Promise<void>;
  readonly #viewer: Viewer;
  /** Its offset is that of the next byte wanted. */
  readonly #attach: Attach;
  #channel: Channel | undefined;
  /** While `attaching`, frames are stale. */
  #phase: 'greeting' | 'attaching' | 'streaming' = 'greeting';
  #driver = false;
  #resizeDue = false;
  /** The host of this connection understands the `pause` frame. */
  #canPause = false;
  /** Runs while the host has been asked to send no output. */
  #pauseTimer: NodeJS.Timeout | undefined;
  #halted: { resolve(halt: Halt): void; reject(error: unknown): void } | undefined;
  /** A gap has come, and no output follows it until the next `follow`. */
  #isAtGap = false;
  /** How the connection ended, for a `follow` that comes only afterwards. */
  #lastWord: Halt = { kind: 'hung-up' };
  #drained: (() => void) | undefined;
  #answered: (() => void) | undefined;

  constructor(attach: Attach, viewer: Viewer) {
    this.#attach = attach;
    this.#viewer = viewer;
    this.attached = new Promise((done) => (this.#answered = done));
    this.watchdog = new Watchdog(
      () => this.#ping(),
      (inContact) => viewer.contact(inContact),
    );
  }

  /** Of the next byte of output. Set it when output has come some other way, or is not wanted. */
  get offset(): number {
    return this.#attach.offset;
  }

  set offset(offset: number) {
    this.#attach.offset = offset;
  }

  get isConnected(): boolean {
    return this.#channel !== undefined;
  }

  /** Whether a host has answered on the last connection. */
  get isGreeted(): boolean {
    return this.#phase !== 'greeting';
  }

  connect(channel: Channel): void {
    const inbox = new Inbox();
    [this.#channel, this.#phase, this.#lastWord] = [channel, 'greeting', { kind: 'hung-up' }];
    readToEndDespiteFailedWrites(channel);
    channel.on('data', (bytes: Buffer) => this.#receive(channel, inbox, bytes));
    channel.on('error', () => channel.destroy());
    channel.on('close', () => {
      if (this.#channel === channel) this.hangUp();
    });
    this.#send({ kind: 'hello', min: PROTOCOL, max: PROTOCOL });
  }

  /** Asks for the output from `offset` on, and gives it to the viewer for as long as it comes. */
  follow(): Promise<Halt> {
    if (!this.#channel) return Promise.resolve(this.#lastWord);
    if (this.#phase === 'streaming') this.#phase = 'attaching';
    this.#isAtGap = false;
    this.#forgetPause();
    this.#channel.resume();
    this.#send({ kind: 'attach', ...this.#attach });
    return new Promise((resolve, reject) => (this.#halted = { resolve, reject }));
  }

  /** Gives a promise if the viewer wants no more until then. Meanwhile the host is asked to send none, if it can be. */
  awaitRoom(): Promise<void> | undefined {
    const room = this.#viewer.room();
    if (!room || !this.#canPause || this.#phase !== 'streaming' || !this.#channel || this.#pauseTimer) return room;
    this.#send({ kind: 'pause', paused: true });
    const timer = setInterval(() => {
      if (this.#viewer.holdsProgram()) this.#send({ kind: 'pause', paused: true });
    }, REPEAT_PAUSE_MS).unref();
    this.#pauseTimer = timer;
    void room.then(() => {
      if (this.#pauseTimer !== timer) return;
      this.#forgetPause();
      this.#send({ kind: 'pause', paused: false });
    });
    return room;
  }

  /** A pause lasts no longer than its connection, or than the next attach. */
  #forgetPause(): void {
    clearInterval(this.#pauseTimer);
    this.#pauseTimer = undefined;
  }

  hangUp(): void {
    this.#forgetPause();
    this.#channel?.destroy();
    this.#channel = undefined;
    this.#halted?.resolve({ kind: 'hung-up' });
  }

  /** Sends what the host has room for, and notices if it does not answer. */
  flush(): void {
    this.#transmit();
    if (!this.#channel?.isPaused()) this.watchdog.expect();
  }

  /** Sets the size that this client wants while it drives. */
  resize(size: Size): void {
    this.#attach.size = size;
    this.#resizeDue = true;
    this.#transmit();
  }

  /** Resolves once the terminal has taken all input. */
  drain(): Promise<void> {
    if (this.outbox.unconfirmed === 0 && !this.#resizeDue) return Promise.resolve();
    this.outbox.confirm();
    this.#transmit();
    return new Promise((done) => (this.#drained = done));
  }

  /** Says that this client will not be back, so that the program does not wait for it. */
  release(): void {
    // A new attach would drop the input that the host still holds.
    if (this.#attach.hold && this.outbox.unconfirmed === 0 && this.#phase === 'streaming') {
      this.#send({ kind: 'attach', ...this.#attach, hold: false });
    }
  }

  readonly #send = (frame: FromClient): void => void this.#channel?.write(encode(frame));

  #transmit(): void {
    if (this.#phase !== 'streaming' || !this.#channel) return;
    if (this.#resizeDue && this.#attach.size) this.#send({ kind: 'resize', size: this.#attach.size });
    this.#resizeDue = false;
    this.outbox.transmit(this.#send);
  }

  #ping(): void {
    // The host keeps one request for a confirmation, and a drain needs its own.
    if (this.#phase === 'streaming' && !this.#drained) this.#send(this.outbox.ping());
  }

  #receive(channel: Channel, inbox: Inbox, bytes: Buffer): void {
    inbox.push(bytes);
    try {
      for (let frame; this.#channel === channel && (frame = inbox.next());) this.#obey(frame);
    } catch (error) {
      this.#halted?.reject(error);
      this.hangUp();
    }
    if (this.#phase !== 'streaming') return;
    this.watchdog.heard();
    const room = this.awaitRoom();
    // If no output is coming, the socket is read on: it has the acknowledgements of input, and the host's last word.
    if (!room || this.#canPause || this.#isAtGap) return;
    channel.pause();
    void room.then(() => channel.resume());
  }

  #obey(frame: FromHost): void {
    if (frame.kind === 'welcome') {
      this.#phase = 'attaching';
      this.#canPause = frame.canPause;
      if (frame.min <= PROTOCOL && PROTOCOL <= frame.max) return;
      const theirs = `host ${frame.version} speaks protocol ${frame.min} to ${frame.max}`;
      throw new PtykeepError(
        'unsupported',
        `${theirs}, and client ${VERSION} speaks ${PROTOCOL}: update the older one`,
      );
    }
    if (this.#phase === 'greeting') throw brokenProtocol('no welcome');
    if (this.#phase === 'attaching' && frame.kind !== 'attached' && frame.kind !== 'closed') return;
    switch (frame.kind) {
      case 'output':
        if (frame.offset !== this.offset) throw brokenProtocol(`output at ${frame.offset}, and not ${this.offset}`);
        this.offset += frame.bytes.length;
        this.#viewer.output(frame.bytes, frame.offset, this.#driver);
        break;
      case 'state':
        this.#driver = frame.driver === this.#attach.client;
        this.#viewer.state(frame.size, this.#driver);
        break;
      case 'attached':
      case 'taken':
        this.#acknowledge(frame);
        break;
      default:
        this.#halted?.resolve(frame);
        this.#isAtGap = frame.kind === 'gap';
        if (this.#isAtGap) break;
        this.#lastWord = frame;
        this.hangUp();
    }
  }

  #acknowledge({ kind, position, doubtful }: Extract<FromHost, { position: number }>): void {
    const inDoubt = this.outbox.acknowledge(position, doubtful);
    if (kind === 'attached') {
      [this.#phase, this.#attach.resume] = ['streaming', true];
      this.outbox.rewind();
      this.#answered?.();
    }
    this.#transmit();
    if (inDoubt > 0) this.#viewer.doubt(inDoubt);
    if (this.outbox.unconfirmed === 0) this.#drained?.();
  }
}
