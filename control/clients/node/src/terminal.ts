// A session in the shape of node-pty's `IPty`.

import { EventEmitter } from 'node:events';
import { constants } from 'node:os';
import { StringDecoder } from 'node:string_decoder';

import type { Attachment, Cause, Session, Snapshot } from './api.js';
import { Backlog } from './backlog.js';
import { toBuffer } from './bytes.js';
import type { Control } from './control.js';
import type { Endings } from './endings.js';
import type { PtykeepError } from './error.js';
import type { Size } from './frames.js';
import { Lifecycle, warn } from './lifecycle.js';
import { type Ending, Link, type Reader, type Role } from './link.js';
import { type IEvent, announce, eventOf } from './listeners.js';
import { type TerminalOptions, sizeOf } from './options.js';
import { Pid } from './pid.js';
import { QueryFilter } from './queries.js';
import { InputSorter } from './replies.js';
import type { Transport } from './transport.js';

/** Input beyond this is dropped, while a program does not read or its host is away. */
const MOST_INPUT = 64 << 20;
const XOFF = '\x13';
const XON = '\x11';
const FULL_RESET = Buffer.from('\x1bc');

/** How a program ended. */
export interface ExitEvent {
  /** 0 if a signal ended it, and -1 if the system no longer says how it ended. */
  exitCode: number;
  /** The signal's number, or 0. */
  signal?: number;
  /** The evidence: `host-lost` and `rebooted` mean that the session is lost, and can be restored. */
  cause: Cause;
}

/** A session's size, and whether this terminal sets it. */
export interface ResizeEvent extends Size {
  driver: boolean;
}

/** Input that may not have arrived. */
export interface InputLoss {
  bytes: number;
  /** It was being written when the host was killed, and arrived at most once; or 64 MiB were waiting already. */
  reason: 'host-killed' | 'overflow';
}

/** What a terminal needs of its client. @internal */
export interface Context {
  readonly app: string;
  readonly transport: Transport;
  readonly control: Control;
  readonly endings: Endings;
  /** The terminals that are attached. */
  readonly terminals: Set<{ detach(): Promise<void> }>;
  readonly isDisconnected: boolean;
}

/** How a terminal came to be. @internal */
export interface Origin {
  attachment: Attachment;
  role: Role;
  options: TerminalOptions;
  /** It delivers nothing until it has a listener, since its caller gets it only after an `await`. */
  awaitsListener: boolean;
  /** Nothing could find it again, so only this attachment is to keep it. */
  isKeyless?: boolean;
}

/** To node-pty, an empty string means the default too. */
function orDefault(given: string | undefined, fallback: string): string {
  return given === undefined || given === '' ? fallback : given;
}

function signalName(signal: string | number): string {
  return Object.entries(constants.signals).find(([, number]) => number === signal)?.[0] ?? String(signal);
}

/** One attachment to a session. Like node-pty's, it also emits `data`, `close` and `exit` as an `EventEmitter`. */
export class Terminal<Data = string> extends EventEmitter {
  /** The session as it was at the attach. */
  readonly session: Session;
  /** This call has started the program afresh, and has neither found nor restored it. */
  readonly isNew: boolean;
  /** Whether a `write` of XOFF or XON pauses or resumes. */
  handleFlowControl: boolean;

  /** Output, in whole characters. A repaint comes here too, as a full reset and then the screen with its history. */
  readonly onData: IEvent<Data> = eventOf(this, 'data');
  /** Fires only on evidence, after all output. */
  readonly onExit: IEvent<ExitEvent> = eventOf(this, 'ended');
  /** Fires just before a repaint's data, with the size that it is painted for. */
  readonly onRepaint: IEvent<Size> = eventOf(this, 'repaint');
  /** The session's size or its driver has changed, at this point of the output. */
  readonly onResize: IEvent<ResizeEvent> = eventOf(this, 'resize');
  /** `false` when the host has been silent for over a second, and `true` when it is back. Input waits meanwhile. */
  readonly onContact: IEvent<boolean> = eventOf(this, 'contact');
  /** The stream has ended with no exit: somebody else has detached or closed the session, or there is an `error`. */
  readonly onDetach: IEvent<{ error?: PtykeepError }> = eventOf(this, 'detach');
  /** So many bytes of output are left out here. A repaint follows, unless control is away. */
  readonly onGap: IEvent<{ bytes: number }> = eventOf(this, 'gap');
  /** Input may not have arrived. */
  readonly onInputLost: IEvent<InputLoss> = eventOf(this, 'input-lost');

  readonly #context: Context;
  readonly #options: TerminalOptions;
  readonly #interactive: boolean;
  readonly #encoding: BufferEncoding | null;
  readonly #decoder: StringDecoder | undefined;
  /** It outlasts the stream, after which a disconnect no longer detaches this terminal. */
  readonly #backlog = new Backlog(() => !this.#context.isDisconnected);
  readonly #sorter: InputSorter;
  readonly #filter: QueryFilter;
  readonly #link: Link;
  readonly #lifecycle: Lifecycle;
  readonly #pid: Pid;
  readonly #colors = new Map<string, string>();
  #state: ResizeEvent;
  #wanted: Size | undefined;
  #isStreaming = true;
  /** Set by `detach` and `close`. */
  #left: Promise<void> | undefined;

  /** @internal */
  constructor(context: Context, { attachment, role, options, awaitsListener, isKeyless = false }: Origin) {
    super();
    this.setMaxListeners(0);
    const { session, snapshot } = attachment;
    [this.session, this.isNew] = [session, attachment.started];
    this.#pid = new Pid(session, context.transport.isRemote);
    this.handleFlowControl = Boolean(options.handleFlowControl);
    [this.#context, this.#options, this.#interactive] = [context, options, role.interactive];
    this.#lifecycle = new Lifecycle(context.endings, context.app, session, isKeyless);
    this.#encoding = options.encoding === null ? null : ((options.encoding ?? 'utf8') as BufferEncoding);
    this.#decoder = this.#encoding === null ? undefined : new StringDecoder(this.#encoding);
    this.#state = { ...snapshot.size, driver: role.interactive && role.takeOver && !session.exit };
    this.#wanted = role.size;
    this.#sorter = new InputSorter({
      input: (bytes, typed) => this.#link.stream.outbox.write(bytes, typed),
      reply: (sequence, bytes) => this.#link.stream.outbox.reply(sequence, bytes),
      color: (name, value) => this.#supplyColor(name, value),
    });
    this.#filter = new QueryFilter((topics, end) => this.#sorter.expect(topics, end));
    const reader = this.#reader(role);
    if (snapshot.offset > 0 || snapshot.bytes !== '') reader.snapshot(snapshot);
    this.#link = new Link(context.transport, context.control, attachment, role, reader);
    context.terminals.add(this);
    this.#lifecycle.begin(this.#link.begun);
    if (!awaitsListener) this.#backlog.start();
    else {
      const start = (name: string): void => {
        if (['data', 'ended', 'exit', 'close'].includes(name)) this.off('newListener', start).#backlog.start();
      };
      this.on('newListener', start);
    }
  }

  /**
   * The session's leader. If that had exited before the attach, is on another machine, or has lost its number to another
   * process, this is a number that no process can have.
   */
  get pid(): number {
    return this.#pid.value;
  }

  /** The width: the one asked for while this terminal drives, and otherwise the session's. */
  get cols(): number {
    return this.#size().cols;
  }

  /** The height, likewise. */
  get rows(): number {
    return this.#size().rows;
  }

  /** Whether this terminal sets the size and answers the program's queries. */
  get driver(): boolean {
    return this.#state.driver;
  }

  /** What `onContact` said last. */
  get inContact(): boolean {
    return this.#link.stream.watchdog.inContact;
  }

  /** The program in the foreground. */
  get process(): string {
    const [file = ''] = this.session.command;
    if (this.#lifecycle.hasExited) return file;
    return this.#context.transport.foreground?.(this.pid) ?? this.session.foreground ?? file;
  }

  /** Takes all that a terminal emulator sends. Replies to queries are told from typing, and arrive once. */
  write(data: string | Uint8Array): void {
    if (this.handleFlowControl) {
      if (data === orDefault(this.#options.flowControlPause, XOFF)) return this.pause();
      if (data === orDefault(this.#options.flowControlResume, XON)) return this.resume();
    }
    if (!this.#interactive || !this.#isStreaming) return;
    const { stream } = this.#link;
    const bytes = typeof data === 'string' ? Buffer.from(data, this.#encoding ?? 'utf8') : Buffer.from(data);
    if (stream.outbox.unconfirmed + bytes.length > MOST_INPUT) {
      process.nextTick(announce, this, 'input-lost', { bytes: bytes.length, reason: 'overflow' });
    } else {
      this.#sorter.sort(bytes);
      stream.flush();
    }
  }

  /** Sets the size for when this terminal drives, to the nearest one from 2x1 to 1000x500. Pixels are ignored. */
  resize(cols: number, rows: number, pixelSize?: { width: number; height: number }): void;
  resize(cols: number, rows: number): void {
    const size = sizeOf(cols, rows);
    if (this.#interactive && this.#isStreaming) this.#link.stream.resize((this.#wanted = size));
  }

  /** Does nothing, as node-pty's does outside Windows. */
  clear(): void {
    return;
  }

  /** Holds back output and the exit. While this terminal drives and is `lossless`, the program waits for `resume`. */
  pause(): void {
    this.#backlog.pause();
  }

  /** Ends a pause. */
  resume(): void {
    this.#backlog.resume();
  }

  /** Lets go, and keeps the session. No event follows, and `kill` and `close` do nothing from now on. */
  detach(): Promise<void> {
    this.#isStreaming = false;
    this.#backlog.close();
    if (!this.#left) {
      this.#left = this.#link.leave().finally(() => this.#context.terminals.delete(this));
      this.#lifecycle.handleDetach(this.#left);
    }
    return this.#left;
  }

  /** Lets go, and drops this app's view, which starts the undo window. Opening its key in that time undoes this. */
  close(): Promise<void> {
    if (this.#left || this.#context.isDisconnected) return this.detach();
    const closed = this.#lifecycle.close(this.detach());
    // Few callers wait, and a failure, which keeps the session, must not end their app.
    closed.catch(warn);
    return closed;
  }

  /**
   * Sends a signal to the leader alone, by default `SIGHUP`. That one, `SIGTERM` and `SIGKILL` also free its key.
   * It does nothing after `detach`, `close` or `disconnect`.
   */
  kill(signal?: string | number | null): void {
    if (this.#left || this.#context.isDisconnected) return;
    this.#lifecycle.kill(signal ? signalName(signal) : undefined);
  }

  /** `kill`, under the name that older code for node-pty uses. */
  destroy(): void {
    this.kill();
  }

  #which(): { session: string; incarnation: string } {
    return { session: this.session.id, incarnation: this.session.incarnation };
  }

  #size(): Size {
    return (this.#state.driver ? this.#wanted : undefined) ?? this.#state;
  }

  /** Control answers with the last driver's colours while there is none. */
  #supplyColor(name: string, value: string): void {
    if (this.#colors.get(name) === value) return;
    this.#colors.set(name, value);
    const params = { ...this.#which(), colors: { [name]: value } };
    this.#context.control.call('session.colors', params, { start: false, timeoutMs: 1000 }).catch(() => undefined);
  }

  #reader({ lossless }: Role): Reader {
    const backlog = this.#backlog;
    const finish = (last: () => void): void => {
      this.#isStreaming = false;
      this.#context.terminals.delete(this);
      backlog.add(() => this.#show(this.#filter.reset(), true));
      backlog.add(last);
    };
    return {
      room: () => backlog.room(),
      holdsProgram: () => lossless && backlog.isPaused,
      output: (bytes, offset, driver) =>
        backlog.add(() => this.#show(this.#filter.filter(bytes, offset, driver)), bytes.length),
      snapshot: (snapshot) => backlog.add(() => this.#repaint(snapshot), toBuffer(snapshot.bytes).length),
      state: (size, driver) => backlog.add(() => this.#setState({ ...size, driver })),
      gap: (bytes) =>
        backlog.add(() => {
          this.#filter.reset();
          this.#decoder?.end();
          announce(this, 'gap', { bytes });
        }),
      doubt: (bytes) => backlog.add(() => announce(this, 'input-lost', { bytes, reason: 'host-killed' })),
      contact: (inContact) => {
        if (!this.#left) announce(this, 'contact', inContact);
      },
      dropped: (error) => finish(() => announce(this, 'detach', error ? { error } : {})),
      exit: (ending) => {
        if (!this.#left) this.#lifecycle.handleExit();
        finish(() => this.#announceExit(ending));
      },
    };
  }

  #show(bytes: Buffer, isLast = false): void {
    const data = isLast ? this.#decoder?.end(bytes) : this.#decoder?.write(bytes);
    if ((data ?? bytes).length > 0) announce(this, 'data', data ?? bytes);
  }

  #repaint({ size, bytes }: Snapshot): void {
    this.#setState({ ...size, driver: this.#state.driver });
    announce(this, 'repaint', size);
    this.#show(Buffer.concat([FULL_RESET, toBuffer(bytes)]));
  }

  #setState(state: ResizeEvent): void {
    const { cols, rows, driver } = this.#state;
    this.#state = state;
    if (cols !== state.cols || rows !== state.rows || driver !== state.driver) announce(this, 'resize', { ...state });
  }

  #announceExit({ code, signal = 0, cause }: Ending): void {
    const exitCode = code ?? (signal ? 0 : -1);
    announce(this, 'close');
    announce(this, 'ended', { exitCode, signal, cause });
    announce(this, 'exit', exitCode, signal);
  }
}
