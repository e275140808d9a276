import type { JSX } from 'preact';
import type { Session, Workspace } from '../../protocol.js';
import type { Actions } from '../actions.js';

interface Props {
  workspaces: Workspace[];
  current: Workspace | undefined;
  /** The sessions that want attention. */
  calling: Session[];
  enter: (workspace: string) => void;
  actions: Actions;
}

export function TopBar({ workspaces, current, calling, enter, actions }: Props): JSX.Element {
  const [first] = calling;
  return (
    <header class="top-bar">
      <h1>
        <img src="/icon.svg" alt="" /> ptykeep
      </h1>
      <nav aria-label="Workspaces">
        {workspaces.map(({ name, windows }) => (
          <button key={name} aria-current={name === current?.name} onClick={() => enter(name)}>
            <bdi>{name}</bdi>
            <span class="count">{windows.flatMap(({ views }) => views).length}</span>
            {calling.some(({ views }) => views.some((view) => view.workspace === name)) && (
              <i class="dot calling" title="Wants attention" />
            )}
          </button>
        ))}
      </nav>
      {first && (
        <button class="button calling" onClick={() => actions.reveal(first)}>
          {calling.length} {calling.length === 1 ? 'wants' : 'want'} attention <kbd>a</kbd>
        </button>
      )}
      <button class="button" onClick={() => actions.openDialog('new')}>
        New session <kbd>n</kbd>
      </button>
      <button class="button" onClick={() => actions.openDialog('keys')}>
        Keys <kbd>?</kbd>
      </button>
    </header>
  );
}
