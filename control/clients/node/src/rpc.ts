// Control's JSON-RPC messages.

import { randomUUID } from 'node:crypto';

import { type Code, KEYED_METHODS, type Methods, VERSION } from './api.js';
import { PtykeepError } from './error.js';

export type Method = keyof Methods;
export type Params<M extends Method> = Methods[M]['params'];
export type Result<M extends Method> = Methods[M]['result'];

/** The longest line that control reads. */
const LINE_LIMIT = 16 << 20;

export interface Response {
  id: number | null;
  result?: unknown;
  warnings?: string[];
  error?: { code?: number; message: string; data?: { code: Code; count?: number; field?: string } };
}

/** A request that can be sent any number of times, on any connection, and takes effect once. */
export class Request<M extends Method = Method> {
  readonly isKeyed: boolean;
  readonly #params: string;

  constructor(
    readonly method: M,
    readonly params: Params<M>,
  ) {
    this.isKeyed = KEYED_METHODS.has(method);
    const { idempotency_key: given } = params as { idempotency_key?: string | null };
    this.#params = JSON.stringify(this.isKeyed ? { ...params, idempotency_key: given ?? randomUUID() } : params);
    // Control could not say which request it refuses.
    if (Buffer.byteLength(this.line(Number.MAX_SAFE_INTEGER)) > LINE_LIMIT) {
      throw new PtykeepError('bad-input', `the request for ${method} is over 16 MiB`);
    }
  }

  line(id: number): string {
    return `{"jsonrpc":"2.0","id":${id},"method":${JSON.stringify(this.method)},"params":${this.#params}}\n`;
  }
}

export const HELLO = new Request('hello', { protocol: { min: 1, max: 1 }, version: VERSION });

export function parseResponse(line: string): Response {
  try {
    const { id, result, error, warnings } = JSON.parse(line) as Response;
    return { id, result, error, warnings };
  } catch {
    return { id: null, error: { message: `cannot read control's answer: ${line.slice(0, 200)}` } };
  }
}

export function errorOf({ error }: Response): PtykeepError | undefined {
  return error && new PtykeepError(error.data?.code ?? 'failed', error.message, error.data?.count, error.data?.field);
}
