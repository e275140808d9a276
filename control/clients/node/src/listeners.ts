import type { EventEmitter } from 'node:events';

/** Ends a subscription. */
export interface IDisposable {
  dispose(): void;
}

/** Adds a listener. It needs no `this`, so it can be passed around as node-pty's can. */
export type IEvent<T> = (listener: (value: T) => unknown) => IDisposable;

/** One event of an emitter, in node-pty's style. */
export function eventOf<T>(emitter: EventEmitter, name: string): IEvent<T> {
  return (listener) => {
    const own = (value: T): unknown => listener(value);
    emitter.on(name, own);
    return { dispose: () => void emitter.off(name, own) };
  };
}

/** A listener's exception is still uncaught, but is thrown where it cannot leave a stream half read. */
export function announce(emitter: EventEmitter, name: string, ...values: unknown[]): void {
  try {
    emitter.emit(name, ...values);
  } catch (error) {
    process.nextTick(() => {
      throw error;
    });
  }
}
