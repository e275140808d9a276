// A value that lives outside the components, and the browser's own such values.

import { useLayoutEffect, useState } from 'preact/hooks';

export class Store<T> {
  private readonly listeners = new Set<(value: T) => void>();

  constructor(public value: T) {}

  set(value: T): void {
    this.value = value;
    this.listeners.forEach((listener) => listener(value));
  }

  subscribe(listener: (value: T) => void): () => void {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }
}

export function useStore<T>(store: Store<T>): T {
  const [, setValue] = useState(store.value);
  useLayoutEffect(() => store.subscribe(setValue), [store]);
  return store.value;
}

function following<T>(target: EventTarget, event: string, read: () => T): Store<T> {
  const store = new Store(read());
  target.addEventListener(event, () => store.set(read()));
  return store;
}

function matching(query: string): Store<boolean> {
  const media = matchMedia(query);
  return following(media, 'change', () => media.matches);
}

export function kept<T>(storage: Storage, key: string, initial: T): Store<T> {
  const store = new Store((JSON.parse(storage.getItem(key) ?? 'null') as T | null) ?? initial);
  store.subscribe((value) => storage.setItem(key, JSON.stringify(value)));
  return store;
}

export const isPhone = matching('(max-width: 720px), (pointer: coarse) and (max-height: 500px)');
export const prefersDark = matching('(prefers-color-scheme: dark)');
export const isVisible = following(document, 'visibilitychange', () => !document.hidden);
/** On a phone a session has an entry in the browser's history, so that Back leads to the list. */
export const isInSession = following(window, 'popstate', () => history.state === 'session');
export const chosenTheme = kept<'light' | 'dark' | 'system'>(localStorage, 'theme', 'system');
export const readsAloud = kept(localStorage, 'screenReader', false);
