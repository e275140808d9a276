// The page before it has anything to show, and what holds for all of it.

import type { JSX } from 'preact';
import { useLayoutEffect, useState } from 'preact/hooks';
import { Dashboard } from './dashboard.js';
import type { Link, LinkState } from './link.js';
import { Advice } from './parts/bits.js';
import { chosenTheme, useStore } from './store.js';

const WAITING: Record<LinkState['phase'], [heading: string, advice: string]> = {
  connecting: ['Connecting…', ''],
  open: ['Asking control…', ''],
  silent: [
    'The dashboard’s server does not answer',
    'If it has been suspended, continue it, or end it and run `ptykeep dashboard`.',
  ],
  away: [
    'The dashboard’s server is away',
    'Your sessions go on. Run `ptykeep dashboard`, and this page comes back by itself.',
  ],
  refused: [
    'This page needs its link',
    'It has none, or one that has been revoked. `ptykeep dashboard` prints the present one.',
  ],
  foreign: [
    'The dashboard does not know this address',
    `Start it with \`ptykeep dashboard --origin ${location.origin}\`.`,
  ],
};

export function App({ link }: { link: Link }): JSX.Element {
  const [, setState] = useState(link.state);
  const theme = useStore(chosenTheme);
  useLayoutEffect(() => void (link.onChange = setState), [link]);
  useLayoutEffect(() => void (document.documentElement.dataset.theme = theme), [theme]);
  const { phase, overview, surroundings } = link.state;
  if (overview && surroundings) return <Dashboard link={link} overview={overview} surroundings={surroundings} />;
  const [heading, advice] = WAITING[phase];
  return (
    <main class="empty" aria-live="polite">
      <img src="/icon.svg" alt="" />
      <h1>{heading}</h1>
      <p>
        <Advice text={advice} />
      </p>
    </main>
  );
}
