// Requests that let go of a session. Their callers do not wait for them, yet count on them as node-pty's do: so they
// take effect before the session's name is opened again, and before the process exits.

import type { Control } from './control.js';
import { hasCode } from './error.js';
import type { Request } from './rpc.js';

interface Ending {
  name: string;
  request: Request;
  /** Absent while it is only held in reserve. */
  answered?: Promise<void>;
}

export class Endings {
  readonly #control: Control;
  readonly #due = new Set<Ending>();

  constructor(control: Control) {
    this.#control = control;
  }

  /** Sends it once `after` has settled. A session that has gone already is no failure. */
  send(name: string, request: Request, after?: Promise<void>): Promise<void> {
    const ending: Ending = { name, request };
    this.#add(ending);
    return this.#start(ending, after);
  }

  /** Keeps a request for the case that the name is wanted, and gives the function that drops it. */
  reserve(name: string, request: Request): () => void {
    const ending: Ending = { name, request };
    this.#add(ending);
    return () => this.#delete(ending);
  }

  /** Waits for those about this name, or else for all that are under way. */
  async settle(name?: string): Promise<void> {
    await Promise.allSettled(this.#about(name).map((ending) => ending.answered ?? this.#start(ending)));
  }

  /** Likewise. Their idempotency keys make it harmless that they are under way on another connection. */
  settleSync(name?: string): void {
    const endings = this.#about(name);
    if (endings.length > 0) this.#control.sendAllSync(endings.map(({ request }) => request));
    for (const ending of endings) this.#delete(ending);
  }

  #about(name: string | undefined): Ending[] {
    return [...this.#due].filter((ending) => (name === undefined ? 'answered' in ending : ending.name === name));
  }

  #start(ending: Ending, after?: Promise<void>): Promise<void> {
    const send = async (): Promise<void> => {
      try {
        await after;
        if (this.#due.has(ending)) await this.#control.send(ending.request);
      } catch (error) {
        if (!hasCode(error, 'ended', 'not-found', 'conflict')) throw error;
      } finally {
        this.#delete(ending);
      }
    };
    return (ending.answered = send());
  }

  readonly #atExit = (): void => {
    try {
      this.settleSync();
    } catch {
      // The sessions are kept, which loses nothing.
    }
  };

  #add(ending: Ending): void {
    if (this.#due.size === 0) process.on('exit', this.#atExit);
    this.#due.add(ending);
  }

  #delete(ending: Ending): void {
    this.#due.delete(ending);
    if (this.#due.size === 0) process.off('exit', this.#atExit);
  }
}
