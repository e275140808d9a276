// The page's connection to the server, which it makes again whenever it is lost.

import type { FromPage, FromServer, Session, Status, Surroundings } from './protocol.js';
import { currentToken, newChallenge, onNewToken, proofOf } from './token.js';

const PING_MS = 2500;
/** After so many pings without a word the server counts as silent, and after so many the connection as dead. */
const PINGS = { silent: 2, dead: 8 };
const WRONG_TOKEN = 4401;

export interface Overview {
  sessions: Session[];
  status: Status;
  /** When the sessions were listed, by `performance.now()`. The browser's clock may differ from control's. */
  listedAt: number;
}

export interface LinkState {
  phase: 'connecting' | 'open' | 'silent' | 'away' | 'refused' | 'foreign';
  /** Differs for each connection, while there is one. */
  connection?: object;
  surroundings?: Surroundings;
  /** The last that came. */
  overview?: Overview;
}

export interface Listener {
  handleMessage(message: FromServer): void;
  handleOutput?(pane: number, bytes: Uint8Array): void;
  handleClose(): void;
}

export class Link {
  state: LinkState = { phase: 'connecting' };
  onChange?: (state: LinkState) => void;
  readonly listeners = new Set<Listener>();
  private socket?: WebSocket;
  private retry?: number;
  private failures = 0;
  private unanswered = 0;

  constructor() {
    this.connect();
    onNewToken(() => this.connect());
    setInterval(() => this.ping(), PING_MS);
    addEventListener('focus', () => this.send({ type: 'refresh' }));
  }

  /** Says whether it went out. Nothing is kept for later: old keystrokes would meet a screen that has moved on. */
  send(message: FromPage): boolean {
    if (!this.state.connection || this.socket?.readyState !== WebSocket.OPEN) return false;
    this.socket.send(JSON.stringify(message));
    return true;
  }

  private ping(): void {
    if (document.hidden || !this.socket) return;
    if (this.unanswered >= PINGS.dead) return void this.recover();
    if (this.unanswered++ === PINGS.silent) this.change({ phase: 'silent' });
    this.send({ type: 'ping' });
  }

  private connect(): void {
    const token = currentToken();
    if (this.socket) return;
    clearTimeout(this.retry);
    const socket = (this.socket = new WebSocket(`${location.origin.replace('http', 'ws')}/socket`));
    const challenge = newChallenge();
    let serversProof: string | undefined;
    const logIn = async (itsChallenge: string): Promise<void> => {
      serversProof = await proofOf('server', token, challenge);
      socket.send(JSON.stringify({ proof: await proofOf('page', token, itsChallenge), challenge }));
    };
    socket.binaryType = 'arraybuffer';
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      this.unanswered = 0;
      if (this.state.connection) return this.receive(data);
      const message = JSON.parse(data as string) as FromServer;
      if (message.type === 'challenge') return void logIn(message.challenge);
      if (message.type !== 'welcome' || !serversProof || message.proof !== serversProof) return void this.recover();
      this.failures = 0;
      this.change({ phase: 'open', connection: {}, surroundings: message.surroundings });
    };
    socket.onclose = ({ code }) => void this.recover(code === WRONG_TOKEN && token === currentToken());
  }

  private async recover(isRefused: boolean = false): Promise<void> {
    if (this.socket) Object.assign(this.socket, { onmessage: null, onclose: null }).close();
    [this.socket, this.unanswered] = [undefined, 0];
    for (const listener of this.listeners) listener.handleClose();
    if (isRefused) return this.change({ phase: 'refused', connection: undefined, overview: undefined });
    if (!['away', 'foreign'].includes(this.state.phase)) this.change({ phase: 'away', connection: undefined });
    const answer = await fetch('/socket', { method: 'POST', signal: AbortSignal.timeout(PING_MS) }).catch(
      () => undefined,
    );
    if (answer?.status === 403 && this.state.phase !== 'foreign')
      this.change({ phase: 'foreign', overview: undefined });
    this.retry = window.setTimeout(() => this.connect(), Math.min(200 * 2 ** this.failures++, 3000));
  }

  private receive(data: string | ArrayBuffer): void {
    if (this.state.phase === 'silent') this.change({ phase: 'open' });
    if (typeof data !== 'string') {
      const [pane, bytes] = [new DataView(data).getUint32(0), new Uint8Array(data, 4)];
      return this.listeners.forEach((listener) => listener.handleOutput?.(pane, bytes));
    }
    const message = JSON.parse(data) as FromServer;
    if (message.type !== 'overview') return this.listeners.forEach((listener) => listener.handleMessage(message));
    this.change({
      overview: { sessions: message.sessions, status: message.status, listedAt: performance.now() - message.age_ms },
    });
  }

  private change(change: Partial<LinkState>): void {
    this.state = { ...this.state, ...change };
    this.onChange?.(this.state);
  }
}
