// Keeps what a terminal has to tell its listeners in order, through pauses.

/** Beyond this, nothing more is read from the host, which in turn slows the program. */
const ROOM = 64 << 10;
/** What a step costs beside its bytes. */
const OVERHEAD = 64;

export class Backlog {
  readonly #isWanted: () => boolean;
  #steps: { weight: number; take: () => void }[] = [];
  #weight = 0;
  #paused = false;
  #started = false;
  #closed = false;
  #room: { promise: Promise<void>; make: () => void } | undefined;

  /** No step is taken once `isWanted` says no. */
  constructor(isWanted: () => boolean) {
    this.#isWanted = isWanted;
  }

  /** Takes the step now if nothing stands before it. */
  add(take: () => void, bytes = 0): void {
    if (this.#closed) return;
    if (this.#flows() && this.#steps.length === 0) {
      take();
    } else {
      this.#steps.push({ weight: bytes + OVERHEAD, take });
      this.#weight += bytes + OVERHEAD;
    }
  }

  /** Gives a promise if no more is wanted until then. */
  room(): Promise<void> | undefined {
    if (this.#weight > ROOM && !this.#room) {
      let make = (): void => undefined;
      const promise = new Promise<void>((done) => (make = done));
      this.#room = { promise, make };
    }
    return this.#room?.promise;
  }

  /** Nothing is taken before this. Listeners that are added right after it miss nothing. */
  start(): void {
    setImmediate(() => {
      this.#started = true;
      this.#drain();
    });
  }

  get isPaused(): boolean {
    return this.#paused;
  }

  pause(): void {
    this.#paused = true;
  }

  resume(): void {
    this.#paused = false;
    // As with a socket, no data comes from inside this call.
    if (this.#steps.length > 0) process.nextTick(this.#drain.bind(this));
  }

  /** Drops what is waiting, and all that comes. */
  close(): void {
    [this.#closed, this.#steps, this.#weight] = [true, [], 0];
    this.#drain();
  }

  #flows(): boolean {
    return this.#started && !this.#paused && this.#isWanted();
  }

  #drain(): void {
    for (let step; this.#flows() && (step = this.#steps.shift());) {
      this.#weight -= step.weight;
      step.take();
    }
    if (this.#steps.length > 0) return;
    this.#room?.make();
    this.#room = undefined;
  }
}
