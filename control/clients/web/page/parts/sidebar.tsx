// Every session: those that need the user, then each workspace's with children under their parents, then the closed ones.

import type { ComponentChildren, JSX } from 'preact';
import { useEffect, useReducer } from 'preact/hooks';
import { dialog, type Actions } from '../actions.js';
import { askToNotify, mayNotify } from '../attention.js';
import type { Overview } from '../link.js';
import type { Session } from '../protocol.js';
import { select, workspaceOf } from '../selection.js';
import { isPhone, useStore } from '../store.js';
import { spanOf } from '../words.js';
import { Icon, Line, Summary } from './bits.js';

interface Props {
  overview: Overview;
  callers: Session[];
  workspaces: string[];
  workspace: string | undefined;
  current: Session | undefined;
  actions: Actions;
}

const MINUTE_MS = 60_000;

function Group({
  name,
  heading,
  children,
}: {
  name: string;
  heading?: ComponentChildren;
  children: ComponentChildren;
}): JSX.Element {
  return (
    <section aria-label={name}>
      <h2>{heading ?? name}</h2>
      <ul>{children}</ul>
    </section>
  );
}

/** The time is control's, and counts down from when it was told. */
function Countdown({ endsAt }: { endsAt: number }): JSX.Element {
  const [, tick] = useReducer((count: number) => count + 1, 0);
  const left = endsAt - performance.now();
  useEffect(() => {
    const timer = left >= MINUTE_MS ? setTimeout(tick, (left % MINUTE_MS) + 1) : undefined;
    return () => clearTimeout(timer);
  });
  return <span role="timer">{spanOf(left)}</span>;
}

function Closed({ overview, actions }: Pick<Props, 'overview' | 'actions'>): JSX.Element | null {
  const closed = overview.sessions.filter((session) => session.closed && !session.killed);
  closed.sort((one, other) => (other.reap_in_ms ?? 0) - (one.reap_in_ms ?? 0));
  return closed.length === 0 ? null : (
    <Group name="Closed">
      {closed.map((session) => (
        <li key={session.id} class="closed">
          <Line class="name" text={session.name} />
          <span class="detail" title={session.retention}>
            {typeof session.reap_in_ms === 'number' && <Countdown endsAt={overview.listedAt + session.reap_in_ms} />}
          </span>
          <button class="button" aria-label={`Undo the close of ${session.name}`} onClick={() => actions.undo(session)}>
            Undo
          </button>
        </li>
      ))}
    </Group>
  );
}

export function Sidebar({ overview, callers, workspaces, workspace, current, actions }: Props): JSX.Element {
  const open = overview.sessions.filter(({ closed }) => !closed);
  const lost = open.filter((session) => session.lost);
  const permission = useStore(mayNotify);
  const ids = new Set(open.map(({ id }) => id));
  const hasParent = ({ parent }: Session): boolean => !!parent && ids.has(parent);
  const children = Map.groupBy(open.filter(hasParent), ({ parent }) => parent);
  const roots = Map.groupBy(
    open.filter((session) => !hasParent(session)),
    workspaceOf,
  );
  const row = (session: Session): JSX.Element => (
    <button class="row" aria-current={session === current || undefined} onClick={() => actions.visit(session)}>
      <Summary session={session} />
    </button>
  );
  const branch = (session: Session): JSX.Element => (
    <li key={session.id}>
      {row(session)}
      {children.has(session.id) && <ul>{children.get(session.id)?.map(branch)}</ul>}
    </li>
  );
  const heading = (name: string): JSX.Element =>
    isPhone.value ? (
      <Line text={name} />
    ) : (
      <button aria-current={name === workspace || undefined} onClick={() => select({ workspace: name })}>
        <Line text={name} />
      </button>
    );

  return (
    <aside aria-label="Sessions">
      <div class="brand">
        <img src="/icon.svg" alt="" />
        <h1>ptykeep</h1>
        <button class="button" aria-label="New session" onClick={() => dialog.set('new')}>
          <Icon name="plus" /> New
        </button>
      </div>
      <button class="search" onClick={() => dialog.set('palette')}>
        <Icon name="search" />
        <span>Search or command</span>
        <kbd>Ctrl \</kbd>
      </button>
      <div class="groups">
        {callers.length > 0 && (
          <Group
            name="Needs you"
            heading={
              <>
                Needs you <span class="count">{callers.length}</span>
                {permission === 'default' && !isPhone.value && (
                  <button class="link" onClick={askToNotify}>
                    Notify me
                  </button>
                )}
              </>
            }
          >
            {callers.map((session) => (
              <li key={session.id}>{row(session)}</li>
            ))}
          </Group>
        )}
        {lost.length > 0 && (
          <p class="lost-note">
            <span>{lost.length} lost</span>
            <button class="button" onClick={() => actions.restoreAll()}>
              Restore all
            </button>
          </p>
        )}
        {workspaces.map((name) => (
          <Group key={name} name={`Workspace ${name}`} heading={heading(name)}>
            {roots.get(name)?.map(branch)}
          </Group>
        ))}
        {open.length === 0 && <p class="none">No sessions yet.</p>}
        <Closed overview={overview} actions={actions} />
      </div>
    </aside>
  );
}
