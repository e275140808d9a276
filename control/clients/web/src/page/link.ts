// The page's connection to the server, which it makes again whenever it is lost.

import type { Command, FromPage, FromServer, Outcome, Overview, ToPane } from '../protocol.js';
import { currentToken, onNewToken } from './token.js';

export interface LinkState {
  phase: 'connecting' | 'open' | 'away' | 'refused';
  /** The last that came. */
  overview?: Overview;
}

export class Link {
  state: LinkState = { phase: 'connecting' };
  onChange?: (state: LinkState) => void;
  readonly panes = new Map<number, (message: ToPane) => void>();
  private readonly asked = new Map<number, (outcome: Outcome) => void>();
  private socket?: WebSocket;
  private retry?: number;
  private failures = 0;
  private lastId = 0;

  constructor() {
    this.connect();
    onNewToken(() => this.connect());
  }

  nextId(): number {
    return ++this.lastId;
  }

  /** Says whether it went out. Nothing is kept for later: old keystrokes would meet a screen that has moved on. */
  send(message: FromPage): boolean {
    if (this.socket?.readyState !== WebSocket.OPEN) return false;
    this.socket.send(JSON.stringify(message));
    return true;
  }

  async ask(command: Command): Promise<Outcome> {
    const id = this.nextId();
    if (!this.send({ type: 'command', id, command }))
      return { ok: false, text: 'Nothing was done: the server is away.' };
    return new Promise((resolve) => this.asked.set(id, resolve));
  }

  private connect(): void {
    const token = currentToken();
    if (this.socket) return;
    clearTimeout(this.retry);
    this.socket = new WebSocket(`ws://${location.host}/socket`, ['ptykeep', token]);
    this.socket.onmessage = ({ data }: MessageEvent<string>) => this.receive(JSON.parse(data) as FromServer);
    this.socket.onclose = () => void this.recover(token);
  }

  private async recover(token: string): Promise<void> {
    for (const resolve of this.asked.values()) resolve({ ok: false, text: 'The server went away before it answered.' });
    this.asked.clear();
    if (this.state.phase === 'open') this.change({ ...this.state, phase: 'away' });
    const answer = await fetch('/token', { headers: { authorization: `Bearer ${token}` } }).catch(() => undefined);
    this.socket = undefined;
    if (answer?.status === 401 && token === currentToken()) return this.change({ phase: 'refused' });
    if (this.state.phase !== 'away') this.change({ ...this.state, phase: 'away' });
    this.retry = window.setTimeout(() => this.connect(), Math.min(200 * 2 ** this.failures++, 3000));
  }

  private receive(message: FromServer): void {
    if (message.type === 'overview') {
      this.failures = 0;
      this.change({ phase: 'open', overview: message.overview });
    } else if (message.type === 'outcome') {
      this.asked.get(message.id)?.(message.outcome);
      this.asked.delete(message.id);
    } else {
      this.panes.get(message.pane)?.(message);
    }
  }

  private change(state: LinkState): void {
    this.state = state;
    this.onChange?.(state);
  }
}
