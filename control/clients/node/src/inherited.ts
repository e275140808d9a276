// What a program would inherit if it were this process's child, as it is with node-pty.

import { readFileSync } from 'node:fs';

import type { Launch } from './api.js';

/** They describe the terminal that the app itself runs in. */
const NOT_INHERITED = ['TMUX', 'TMUX_PANE', 'STY', 'WINDOW', 'WINDOWID', 'TERMCAP', 'COLUMNS', 'LINES'];

/** The API's names for the rows of /proc/self/limits. */
const LIMITS = {
  as: 'address space',
  core: 'core file size',
  cpu: 'cpu time',
  data: 'data size',
  fsize: 'file size',
  nofile: 'open files',
  nproc: 'processes',
  stack: 'stack size',
};

/** Numbers pass as text, as they do to a child process. */
export function environment(env: Record<string, string | number | undefined>, term?: string): Record<string, string> {
  const isPassed = (variable: string): boolean => env !== process.env || !NOT_INHERITED.includes(variable);
  const given = Object.entries(env).filter(([variable, value]) => value !== undefined && isPassed(variable));
  const variables = Object.fromEntries(given.map(([variable, value]) => [variable, String(value)]));
  return { ...variables, TERM: [term, variables.TERM].find(Boolean) ?? 'xterm' };
}

/** Node has no call that only reads these. */
export function umaskAndLimits(): Pick<Launch, 'umask' | 'limits'> {
  try {
    const umask = /^Umask:\s+(\d+)/m.exec(readFileSync('/proc/self/status', 'latin1'))?.[1];
    const table = readFileSync('/proc/self/limits', 'latin1');
    const limits: Record<string, number | null> = {};
    for (const [name, row] of Object.entries(LIMITS)) {
      const soft = new RegExp(`^Max ${row} +(\\w+)`, 'm').exec(table)?.[1];
      if (soft) limits[name] = Number.isSafeInteger(Number(soft)) ? Number(soft) : null;
    }
    return { umask: umask ? parseInt(umask, 8) : undefined, limits };
  } catch {
    return {};
  }
}
