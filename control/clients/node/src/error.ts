import type { Code } from './api.js';

/** A failed request. Programs go by `code`, and show `message` to people. */
export class PtykeepError extends Error {
  override readonly name = 'PtykeepError';

  constructor(
    readonly code: Code,
    message: string,
    /** For input that was cut short: how many bytes the terminal took. */
    readonly count?: number,
    /** The parameter at fault, if a single one is. For a program that could not be started: `command` or `cwd`. */
    readonly field?: string,
  ) {
    super(message);
  }
}

/** Any failure as one of ours. */
export function asPtykeepError(error: unknown): PtykeepError {
  if (error instanceof PtykeepError) return error;
  return new PtykeepError('failed', error instanceof Error ? error.message : String(error));
}

/** Whether something was thrown with one of these codes, ours or the system's. */
export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}
