// Says when a host that owes an answer has been silent for too long. Silence is never taken for an exit.

const TICK_MS = 250;
/** A host's upgrade or replacement is over well before this, and passes unnoticed. */
const TICKS = 6;
const PING_AT = 2;

/** Counts ticks and not time, so that an app which blocks its own event loop does not blame the host. */
export class Watchdog {
  readonly #ping: () => void;
  readonly #report: (inContact: boolean) => void;
  #timer: NodeJS.Timeout | undefined;
  /** For how many ticks an answer has been owed, if one is. */
  #silent: number | undefined;
  #inContact = true;

  /** `ping` asks the host for a sign of life, since input need not be echoed. */
  constructor(ping: () => void, report: (inContact: boolean) => void) {
    this.#ping = ping;
    this.#report = report;
  }

  get inContact(): boolean {
    return this.#inContact;
  }

  expect(): void {
    this.#silent ??= 0;
    if (this.#inContact) this.#timer ??= setInterval(() => this.#tick(), TICK_MS).unref();
  }

  heard(): void {
    this.#silent = undefined;
    if (!this.#inContact) this.#report((this.#inContact = true));
  }

  /** Expects nothing any more. */
  stop(): void {
    clearInterval(this.#timer);
    this.#timer = this.#silent = undefined;
  }

  #tick(): void {
    if (this.#silent === undefined) {
      this.stop();
    } else if (++this.#silent === PING_AT) {
      this.#ping();
    } else if (this.#silent === TICKS) {
      this.stop();
      this.#report((this.#inContact = false));
    }
  }
}
