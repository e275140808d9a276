// The number that a terminal gives as its `pid`. Apps pass it to `process.kill`, so it must reach no other process.

import { readFileSync } from 'node:fs';

import type { Session } from './api.js';

/** The kernel's flag for a process that is exiting or is a zombie. It has no terminal by then. */
const PF_EXITING = 4;

/** Linux gives no pid above 2^22. Each terminal gets its own stand-in, since apps key their tables by pid. */
let nextStandIn = 2 ** 31 - 1;

interface Stat {
  session: number;
  hasTerminal: boolean;
  isExiting: boolean;
  /** In clock ticks since the boot. With the pid, it names one process for good. */
  startedAt: string | undefined;
}

function readProc(pid: number | 'self', file: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${file}`, 'latin1');
  } catch {
    return undefined;
  }
}

function statOf(pid: number | 'self'): Stat | undefined {
  const text = readProc(pid, 'stat');
  if (text === undefined) return undefined;
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  return {
    session: Number(fields[3]),
    hasTerminal: fields[4] !== '0',
    isExiting: (Number(fields[6]) & PF_EXITING) !== 0,
    startedAt: fields[19],
  };
}

/** The daemons may be in another pid namespace, where the number means another process than it does here. */
function canBeLeader(pid: number, stat: Stat, sessionId: string): boolean {
  if (stat.session !== pid || !(stat.hasTerminal || stat.isExiting)) return false;
  const named = /(?:^|\0)PTYKEEP_SESSION=([^\0]*)/.exec(readProc(pid, 'environ') ?? '')?.[1];
  if (named === sessionId) return true;
  // A leader may have cleared its environment, or may not let it be read.
  return named === undefined && statOf('self')?.session !== pid;
}

export class Pid {
  readonly #standIn = nextStandIn--;
  /** Absent if there is none on this machine, or its number has gone to another process. */
  #leader: number | undefined;
  readonly #startedAt: string | undefined;

  constructor({ id, pid }: Session, isRemote: boolean) {
    if (isRemote || !pid) return;
    const stat = statOf(pid);
    if (stat && !canBeLeader(pid, stat, id)) return;
    this.#leader = pid;
    this.#startedAt = stat?.startedAt;
  }

  /** The leader's pid, also after its exit for as long as no other process has that; otherwise one that none can have. */
  get value(): number {
    const stat = this.#leader === undefined ? undefined : statOf(this.#leader);
    if (stat && stat.startedAt !== this.#startedAt) this.#leader = undefined;
    return this.#leader ?? this.#standIn;
  }
}
