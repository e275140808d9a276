// What the page and the server say to each other: one JSON value a WebSocket message.

import type { api } from 'ptykeep';
import { z } from 'zod';

export type Event = api.Event;
export type Session = api.Session;
export type Status = api.Status;
export type View = api.View;
export type Workspace = api.Workspace;

/** The page's own number for a terminal that it shows. It is never used twice. */
const pane = z.int();
const session = z.string().max(64);
const size = z.object({ cols: z.int().min(2).max(1000), rows: z.int().min(1).max(500) });

const command = z.discriminatedUnion('verb', [
  z.object({ verb: z.literal('close'), session }),
  z.object({ verb: z.literal('undo'), session }),
  /** Without a session, all that are lost. */
  z.object({ verb: z.literal('restore'), session: session.optional() }),
  /** Brings an app's view into `main`. */
  z.object({ verb: z.literal('unstash'), session, app: z.string() }),
  /** An empty field means its default. */
  z.object({ verb: z.literal('new'), name: z.string(), workspace: z.string(), cwd: z.string(), line: z.string() }),
]);

export const fromPage = z.discriminatedUnion('type', [
  z.object({ type: z.literal('watch'), pane, session }),
  z.object({ type: z.literal('unwatch'), pane }),
  /** What fits into the pane. The session gets that size only once the pane has typed. */
  z.object({ type: z.literal('resize'), pane, size }),
  /** The pane has typed, and now only watches again. */
  z.object({ type: z.literal('release'), pane }),
  /** In `binary` input, each character stands for one byte. */
  z.object({ type: z.literal('input'), pane, data: z.string(), binary: z.boolean() }),
  /** The terminal has parsed so many more characters of output. */
  z.object({ type: z.literal('parsed'), pane, length: z.int().min(0) }),
  /** Somebody has attended to the session. */
  z.object({ type: z.literal('seen'), session }),
  z.object({ type: z.literal('refresh') }),
  z.object({ type: z.literal('command'), id: z.int(), command }),
]);

export type Size = z.infer<typeof size>;
export type Command = z.infer<typeof command>;
export type FromPage = z.infer<typeof fromPage>;

/** All that the page shows beside the terminals. */
export interface Overview {
  /** When the sessions were listed, in milliseconds since 1970. Their `reap_in_ms` counts from then. */
  listedAt: number;
  sessions: Session[];
  workspaces: Workspace[];
  /** `null` while control is away. The rest is then what it last said. */
  status: Status | null;
  /** The latest, oldest first. */
  events: Event[];
  /** By session, the last call for attention that nobody has attended to. */
  attention: Record<string, Event>;
  /** The user's home directory. */
  home: string;
}

export interface Outcome {
  ok: boolean;
  text: string;
  /** The session that the user will want to see next. */
  session?: string;
}

export type ToPane =
  | { type: 'output'; data: string }
  /** Holds for the output that follows. */
  | { type: 'state'; size: Size; driving: boolean }
  /** What is wrong with the stream, or `null` once nothing is. */
  | { type: 'trouble'; text: string | null }
  /** Input has not arrived, or may not have. */
  | { type: 'loss'; text: string };

export type FromServer =
  | (ToPane & { pane: number })
  | { type: 'overview'; overview: Overview }
  | { type: 'outcome'; id: number; outcome: Outcome };
