// A workspace's window `main`. Only its panes have terminals, so a stashed session costs the page a row of text.

import type { CSSProperties, JSX } from 'preact';
import type { Overview, Session, View, Workspace } from '../../protocol.js';
import type { Actions } from '../actions.js';
import type { Link } from '../link.js';
import { Pane } from './pane.js';

interface Props {
  overview: Overview;
  workspace: Workspace | undefined;
  /** Fills the grid. It need not be one of its panes. */
  zoomed: Session | undefined;
  link: Link;
  online: boolean;
  isVisible: boolean;
  actions: Actions;
}

const ALL: CSSProperties = { left: '0%', top: '0%', width: '100%', height: '100%' };

/** Control lays the panes out in cells, and the page keeps their proportions. */
function placeOf({ rect }: View, { cols, rows }: Workspace): CSSProperties {
  const part = (cells: number, of: number): string => `${(100 * cells) / of}%`;
  return rect
    ? { left: part(rect.x, cols), top: part(rect.y, rows), width: part(rect.cols, cols), height: part(rect.rows, rows) }
    : ALL;
}

export function Grid({ overview, workspace, zoomed, isVisible, ...shared }: Props): JSX.Element {
  const panes = (workspace?.windows[0]?.views ?? []).flatMap((view) => {
    const session = overview.sessions.find(({ id }) => id === view.session);
    return session && workspace
      ? [{ key: `${view.session} ${view.app}`, session, place: placeOf(view, workspace) }]
      : [];
  });
  if (zoomed && !panes.some(({ session }) => session === zoomed))
    panes.push({ key: zoomed.id, session: zoomed, place: ALL });
  const front = panes.find(({ session }) => session === zoomed);
  return (
    <main tabIndex={-1} aria-label="Terminals">
      {panes.map((pane) => (
        <Pane
          key={pane.key}
          session={pane.session}
          call={overview.attention[pane.session.id]}
          home={overview.home}
          place={pane === front ? ALL : pane.place}
          layer={front ? (pane === front ? 'zoomed' : 'covered') : 'tiled'}
          isVisible={isVisible}
          {...shared}
        />
      ))}
      {panes.length === 0 && (
        <div class="empty">
          <img src="/icon.svg" alt="" />
          <h2>No terminals here yet</h2>
          <p>
            Press <kbd>n</kbd>, or run <code>ptykeep new</code> in any shell.
          </p>
        </div>
      )}
    </main>
  );
}
