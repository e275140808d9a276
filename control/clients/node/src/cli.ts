// Runs the executable.

import { execFile, spawnSync } from 'node:child_process';

import type { Code } from './api.js';
import { PtykeepError, hasCode } from './error.js';

/** The CLI gives up before this; it only bounds how long a broken one can block the app. */
const SYNC_PATIENCE_MS = 30_000;
/** Room for the snapshot of the largest screen. */
const MAX_OUTPUT = 1 << 29;

interface Outcome {
  error: Error | null | undefined;
  stdout: string;
  stderr: string;
}

export function failure(executable: string, { error, stdout, stderr }: Outcome): PtykeepError {
  try {
    const { code, message } = (JSON.parse(stdout) as { error: { code: Code; message: string } }).error;
    return new PtykeepError(code, message);
  } catch {
    const remedy = hasCode(error, 'ENOENT') ? ': install ptykeep, or give its path as `executable`' : '';
    const why = stderr.trim() || (error?.message ?? 'it gave no answer');
    return new PtykeepError('failed', `cannot run ${executable}: ${why}${remedy}`);
  }
}

/** What a command prints with `--json`. */
export async function run(cli: string, command: string[], env: NodeJS.ProcessEnv): Promise<unknown> {
  const outcome = await new Promise<Outcome>((done) => {
    const options = { env, encoding: 'utf8', maxBuffer: MAX_OUTPUT } as const;
    const child = execFile(cli, ['--json', ...command], options, (error, stdout, stderr) => {
      done({ error, stdout, stderr });
    });
    child.stdin?.end();
  });
  if (outcome.error) throw failure(cli, outcome);
  return outcome.stdout ? JSON.parse(outcome.stdout) : undefined;
}

/** Gives lines of JSON-RPC to `ptykeep api`, and blocks until it has all the answers. */
export function exchangeSync(cli: string, flags: string[], env: NodeJS.ProcessEnv, lines: string): string {
  const options = { env, encoding: 'utf8', maxBuffer: MAX_OUTPUT, input: lines, timeout: SYNC_PATIENCE_MS } as const;
  const ran = spawnSync(cli, [...flags, 'api'], options);
  // Despite their type, both are null if it could not be executed.
  const [stdout, stderr] = [ran.stdout || '', ran.stderr || ''];
  if (hasCode(ran.error, 'ETIMEDOUT')) {
    throw new PtykeepError('outcome-unknown', 'control does not answer: see `ptykeep status` and `ptykeep logs`');
  }
  if (!stdout) throw failure(cli, { error: ran.error, stdout, stderr });
  return stdout;
}
