// Requests that let go of a session. Their callers do not wait for them, yet count on them as node-pty's do: so they
// take effect before the session's name is opened again, and before the process exits.

import { type Control, REQUEST_TIMEOUT_MS } from './control.js';
import { hasCode } from './error.js';
import type { Request } from './rpc.js';

/** These errors say that the session has gone already, which is no failure. */
const GONE = ['ended', 'not-found', 'conflict'];
/** How long an optional request waits for control. */
const OPTIONAL_TIMEOUT_MS = 1000;

export interface Step {
  request: Request;
  /** It only tidies up. It does not start a control that was stopped on purpose, and its failure is ignored. */
  isOptional?: boolean;
}

/** Each `yield` gives the request's result, or `undefined` if the session has gone. */
export type Steps = Generator<Step, void, unknown>;

/**
 * Gives the steps of an ending. It is called again if a blocking call takes over, and must then give the same
 * `Request` objects, whose idempotency keys make the repeat harmless.
 */
export type Script = (isProcessExiting: boolean) => Steps;

interface Ending {
  name: string;
  script: Script;
  /** The process does not exit without it. */
  isDueAtExit: boolean;
  /** Absent while it is only held in reserve. */
  answered?: Promise<void>;
}

export class Endings {
  readonly #control: Control;
  readonly #due = new Set<Ending>();

  constructor(control: Control) {
    this.#control = control;
  }

  /** Runs a script once `after` has settled. */
  send(name: string, script: Script, after?: Promise<void>): Promise<void> {
    const ending: Ending = { name, script, isDueAtExit: true };
    this.#add(ending);
    return this.#start(ending, after);
  }

  /** Keeps a script for the case that the name is wanted, and gives the function that drops it. */
  reserve(name: string, script: Script, { isDueAtExit }: { isDueAtExit: boolean }): () => void {
    const ending: Ending = { name, script, isDueAtExit };
    this.#add(ending);
    return () => this.#delete(ending);
  }

  /** Waits for those about this name, or else for all that are under way. */
  async settle(name?: string): Promise<void> {
    const endings = [...this.#due].filter((it) => (name === undefined ? 'answered' in it : it.name === name));
    await Promise.allSettled(endings.map((ending) => ending.answered ?? this.#start(ending)));
  }

  /** Blocks until those about this name have taken effect. */
  settleSync(name: string): void {
    const endings = [...this.#due].filter((ending) => ending.name === name);
    this.#runSync(endings, false);
  }

  /** The scripts run side by side, so that many terminals take no longer than one. */
  #runSync(endings: Ending[], isProcessExiting: boolean): void {
    let running: { steps: Steps; result?: unknown }[] = endings.map(({ script }) => ({
      steps: script(isProcessExiting),
    }));
    for (;;) {
      const round = running.flatMap(({ steps, result }) => {
        const { done, value } = steps.next(result);
        return done || (value.isOptional && this.#control.isStopped) ? [] : [{ steps, request: value.request }];
      });
      if (round.length === 0) break;
      const answers = this.#control.sendAllSync(round.map(({ request }) => request));
      running = round.flatMap(({ steps }, index) => {
        const answer = answers[index];
        if (hasCode(answer, ...GONE)) return [{ steps, result: undefined }];
        return answer instanceof Error ? [] : [{ steps, result: answer }];
      });
    }
    for (const ending of endings) this.#delete(ending);
  }

  #start(ending: Ending, after?: Promise<void>): Promise<void> {
    const run = async (): Promise<void> => {
      try {
        await after;
        const steps = ending.script(false);
        let next = steps.next();
        while (!next.done && this.#due.has(ending)) next = steps.next(await this.#take(next.value));
      } finally {
        this.#delete(ending);
      }
    };
    return (ending.answered = run());
  }

  async #take({ request, isOptional }: Step): Promise<unknown> {
    try {
      const timeoutMs = isOptional ? OPTIONAL_TIMEOUT_MS : REQUEST_TIMEOUT_MS;
      return await this.#control.send(request, { start: !isOptional, timeoutMs });
    } catch (error) {
      if (isOptional || hasCode(error, ...GONE)) return undefined;
      throw error;
    }
  }

  readonly #atExit = (): void => {
    try {
      const endings = [...this.#due].filter((ending) => ending.isDueAtExit || 'answered' in ending);
      this.#runSync(endings, true);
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
