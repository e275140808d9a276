// The sessions of a workspace's window `main`. Only they have terminals, so any other costs the page a row of text. A pane is
// never too small to read: with many, the grid scrolls.

import type { ComponentChildren, JSX } from 'preact';
import { dialog, type Actions } from '../actions.js';
import type { Session } from '../protocol.js';
import { Pane } from './pane.js';

interface Props {
  tiled: Session[];
  /** It need not be one of those. */
  current: Session | undefined;
  isZoomed: boolean;
  callers: Session[];
  home: string;
  actions: Actions;
  children: ComponentChildren;
}

export function Grid({ tiled, current, isZoomed, callers, children, ...shared }: Props): JSX.Element {
  const isApart = current !== undefined && !tiled.includes(current);
  const front = isApart || isZoomed ? current : undefined;
  const columns = Math.ceil(Math.sqrt(tiled.length)) || 1;
  return (
    <main aria-label="Terminals">
      <div class="stage">
        <div class="tiles" style={{ '--columns': columns }} data-covered={front && true}>
          {[...tiled, ...(isApart ? [current] : [])].map((session) => (
            // A zoomed pane leaves its place empty, so that the others keep their sizes.
            <div key={session.id} class={tiled.includes(session) ? 'place' : 'apart'}>
              <Pane
                session={session}
                isCurrent={session === current}
                layer={!front ? 'tiled' : session === front ? 'zoomed' : 'covered'}
                othersCalling={callers.filter((other) => other !== session).length}
                {...shared}
              />
            </div>
          ))}
        </div>
        {tiled.length === 0 && !current && (
          <div class="empty">
            <img src="/icon.svg" alt="" />
            <h2>No terminals here yet</h2>
            <p>
              Start one here, or run <code>ptykeep new</code> in any shell.
            </p>
            <button class="button primary" onClick={() => dialog.set('new')}>
              Start a session
            </button>
          </div>
        )}
      </div>
      {children}
    </main>
  );
}
