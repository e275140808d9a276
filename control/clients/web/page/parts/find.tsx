// Searching one terminal's scrollback.

import { SearchAddon, type ISearchOptions } from '@xterm/addon-search';
import type { JSX } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Store } from '../store.js';
import type { Screen } from '../terminal/screen.js';
import { IconButton } from './bits.js';

/** The session whose pane has the bar. */
export const findsIn = new Store<string | undefined>(undefined);

const MARK = '#d99a1c';
const OPTIONS: ISearchOptions = {
  decorations: {
    matchBorder: MARK,
    matchOverviewRuler: MARK,
    activeMatchBorder: MARK,
    activeMatchColorOverviewRuler: MARK,
  },
};

export function FindBar({ screen: { terminal, panning } }: { screen: Screen }): JSX.Element {
  const [addon] = useState(() => new SearchAddon());
  const [count, setCount] = useState('');
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    terminal.loadAddon(addon);
    addon.onDidChangeResults(({ resultIndex, resultCount }) =>
      setCount(resultCount > 0 ? `${resultIndex + 1} of ${resultCount}` : 'no match'),
    );
    input.current?.focus();
    return () => addon.dispose();
  }, []);
  const find = (way: 'findNext' | 'findPrevious'): void => {
    const start = addon[way](input.current?.value ?? '', OPTIONS) && terminal.getSelectionPosition()?.start;
    if (start) panning.showCell(start.x, start.y);
  };
  const handleKey = ({ key, shiftKey }: KeyboardEvent): void => {
    if (key === 'Enter') find(shiftKey ? 'findNext' : 'findPrevious');
    if (key === 'Escape') findsIn.set(undefined);
  };
  const begin = (): void => {
    terminal.clearSelection();
    find('findPrevious');
  };
  return (
    <div class="find" role="search">
      <input ref={input} aria-label="Find in the scrollback" placeholder="Find" onInput={begin} onKeyDown={handleKey} />
      <output>{count}</output>
      <IconButton icon="up" label="Earlier match" onClick={() => find('findPrevious')} />
      <IconButton icon="down" label="Later match" onClick={() => find('findNext')} />
      <IconButton icon="close" label="Stop finding" onClick={() => findsIn.set(undefined)} />
    </div>
  );
}
