// Calls of control's API, through the server. Each rejects with words for the user.

import type { Link, Listener } from './link.js';
import type { Answer, Results } from './protocol.js';

/** A change is dropped if it takes this long to reach the server. */
const LONGEST_WAY_MS = 5000;
/** In characters, of which the server takes a message of four times as many bytes. */
const LONGEST_CALL = 256_000;
const NOTHING_DONE = 'The dashboard’s server is away, and nothing was done.';

let lastId = 0;

function ask(link: Link, method: string, params: object, unanswered: string, notAfter?: number): Promise<Answer> {
  const id = ++lastId;
  return new Promise((resolve, reject) => {
    if (JSON.stringify(params).length > LONGEST_CALL) throw new Error('That is too long, and nothing was sent.');
    if (!link.send({ type: 'call', id, method, params, not_after: notAfter })) throw new Error(NOTHING_DONE);
    const listener: Listener = {
      handleMessage(message) {
        if (message.type !== 'answer' || message.id !== id) return;
        link.listeners.delete(listener);
        if (message.error) reject(new Error(message.error.message));
        else resolve(message);
      },
      handleClose() {
        link.listeners.delete(listener);
        reject(new Error(unanswered));
      },
    };
    link.listeners.add(listener);
  });
}

/** For what does no harm if it happens late. */
export async function look<M extends keyof Results>(link: Link, method: M, params: object): Promise<Results[M]> {
  return (await ask(link, method, params, NOTHING_DONE)).result as Results[M];
}

/** It is sent only once the server and control have just answered, so it never happens long after its user has given up. */
export async function change<M extends keyof Results>(
  link: Link,
  method: M,
  params: object,
  cancel?: AbortSignal,
): Promise<Results[M]> {
  if (link.state.phase !== 'open') throw new Error(NOTHING_DONE);
  const late = new Promise<never>((_, reject) =>
    setTimeout(() => reject(new Error(NOTHING_DONE)), LONGEST_WAY_MS + 2000),
  );
  const { now } = await Promise.race([ask(link, 'workspace.list', {}, NOTHING_DONE), late]);
  cancel?.throwIfAborted();
  const unknown = 'The dashboard’s server went away before it answered, so that may or may not have been done.';
  return (await ask(link, method, params, unknown, now + LONGEST_WAY_MS)).result as Results[M];
}
