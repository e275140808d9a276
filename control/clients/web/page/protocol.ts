// What the page and the server say to each other. `server/protocol.rs` has the same, and explains it.

import type * as api from '../../node/src/api.js';

export type { api };
export type Session = api.Session;
export type Status = api.Status;

export interface Size {
  cols: number;
  rows: number;
}

export interface Surroundings {
  home: string;
  cwd: string;
  shell: string;
  agents: string[];
}

export type Order =
  | { type: 'fit'; size: Size }
  | { type: 'input'; data: string; binary: boolean; typed: boolean; losses: number }
  | { type: 'drive' | 'release' }
  | { type: 'parsed'; length: number };

export type FromPage =
  | { type: 'ping' | 'refresh' }
  | { type: 'watch'; pane: number; session: string }
  | { type: 'unwatch'; pane: number }
  | { type: 'order'; pane: number; order: Order }
  | { type: 'call'; id: number; method: string; params: object; not_after?: number };

export type News =
  | { type: 'reset' }
  | { type: 'state'; size: Size; driving: boolean }
  | { type: 'taken'; count: number }
  | { type: 'trouble'; text: string | null }
  | { type: 'loss'; text: string };

export interface Answer {
  type: 'answer';
  id: number;
  now: number;
  result: unknown;
  error: { message: string } | null;
}

export type FromServer =
  | { type: 'challenge'; challenge: string }
  | { type: 'welcome'; proof: string; surroundings: Surroundings }
  | { type: 'pong' }
  | { type: 'overview'; sessions: Session[]; status: Status; age_ms: number }
  | { type: 'pane'; pane: number; news: News }
  | Answer;

/** The methods that the page calls, each with its result. */
export interface Results {
  'events.list': api.Events;
  'session.close': Session;
  'session.focus': Session;
  'session.grep': api.Matches;
  'session.new': Session;
  'session.open': Session;
  'session.read': api.Text;
  'session.rename': Session;
  'session.restart': Session;
  'session.restore': api.Restored[];
  'session.seen': Session;
  'session.send': api.Sent;
  'session.sleep': Session;
  'session.undo': Session;
  'session.wait': api.Waited;
}
