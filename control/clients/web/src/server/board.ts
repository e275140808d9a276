// The overview that all tabs share. It is listed again when something has happened, and never by the clock.

import { EventEmitter } from 'node:events';
import { homedir } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { api, Client } from 'ptykeep';
import type { Overview } from '../protocol.js';
import { Attention } from './attention.js';

const EVENTS_SHOWN = 200;
/** A burst of events costs a listing this often. */
const BURST_MS = 50;
/** Typing and output change titles, directories and programs, of which no event tells. They cost a listing this often. */
const ACTIVITY_MS = 2000;
/** Looking does not start a control that was stopped on purpose. */
const LOOK = { start: false };

type Listing = Pick<Overview, 'listedAt' | 'sessions' | 'workspaces' | 'status'>;

async function list(client: Client): Promise<Listing> {
  // This waits for the hosts, so the rest is no older.
  const sessions = await client.call('session.list', { all: true }, LOOK);
  const [workspaces, status] = await Promise.all([
    client.call('workspace.list', {}, LOOK),
    client.call('control.status', {}, LOOK),
  ]);
  return { listedAt: Date.now(), sessions, workspaces, status };
}

export class Board extends EventEmitter<{ change: [] }> {
  private events: api.Event[] = [];
  private readonly attention = new Attention();
  /** The last listing that was asked for, and the one that has yet to begin. */
  private last: Promise<unknown> = Promise.resolve();
  private next?: Promise<void>;
  private activity?: NodeJS.Timeout;

  private constructor(
    private readonly client: Client,
    private listing: Listing,
  ) {
    super();
    this.setMaxListeners(0);
  }

  static async open(client: Client): Promise<Board> {
    return new Board(client, await list(client));
  }

  get overview(): Overview {
    return {
      ...this.listing,
      events: this.events,
      attention: this.attention.among(this.listing.sessions),
      home: homedir(),
    };
  }

  /** An attach would start a control that was stopped, and keep a closed session from being reaped. */
  canAttach(id: string): boolean {
    const session = this.listing.status && this.listing.sessions.find((session) => session.id === id);
    return session ? !session.closed && session.liveness !== 'unverifiable' : false;
  }

  /** Runs for ever, through restarts of control. */
  async follow(): Promise<void> {
    this.client.onConnection((isConnected) => (isConnected ? void this.refresh() : this.loseControl()));
    for await (const batch of this.client.events({ since: 0, ...LOOK })) {
      this.events = [...(batch.relist ? [] : this.events), ...batch.events].slice(-EVENTS_SHOWN);
      for (const event of batch.events) this.attention.handle(event);
      void this.refresh();
    }
  }

  /** Resolves after a listing that began after this call. Callers share it, and listings never overlap. */
  refresh(): Promise<void> {
    if (!this.next) {
      this.next = this.last.then(() => this.listAgain());
      this.last = this.next.then(() => sleep(BURST_MS));
    }
    return this.next;
  }

  noteActivity(): void {
    this.activity ??= setTimeout(() => {
      this.activity = undefined;
      void this.refresh();
    }, ACTIVITY_MS);
  }

  attendTo(session: string): void {
    if (this.attention.clear(session)) this.emit('change');
  }

  private async listAgain(): Promise<void> {
    this.next = undefined;
    try {
      this.listing = await list(this.client);
      this.emit('change');
    } catch {
      this.loseControl();
      // A control that hangs keeps its connection, so only an answer can tell that it is back.
      if (this.client.connected) this.noteActivity();
    }
  }

  private loseControl(): void {
    this.listing = { ...this.listing, status: null };
    this.emit('change');
  }
}
