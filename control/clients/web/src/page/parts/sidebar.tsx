// The sessions as rows: the agents' lineage, the workspace's stashes, and what can be restored or undone.

import type { ComponentChildren, JSX } from 'preact';
import type { Overview, Session, Workspace } from '../../protocol.js';
import type { Actions } from '../actions.js';
import { lineageOf, type Branch } from '../lineage.js';
import { undoableOf } from '../undoable.js';
import { conditionOf, detailsOf } from '../words.js';
import { Countdown } from './countdown.js';
import { Line } from './line.js';

function Group({
  title,
  extra,
  children,
}: {
  title: string;
  extra?: ComponentChildren;
  children: JSX.Element[];
}): JSX.Element | null {
  if (children.length === 0) return null;
  return (
    <section aria-label={title}>
      <h2>
        {title} {extra}
      </h2>
      <ul>{children}</ul>
    </section>
  );
}

interface RowProps {
  session: Session;
  remark: ComponentChildren;
  aside: ComponentChildren;
  isCalling?: boolean;
  onClick: () => void;
}

function Row({ session, remark, aside, isCalling, onClick }: RowProps): JSX.Element {
  const { kind, word } = conditionOf(session);
  return (
    <button class="row" data-session={session.id} data-calling={isCalling || undefined} onClick={onClick}>
      <i
        class={`dot ${isCalling ? 'calling' : kind}`}
        role="img"
        aria-label={isCalling ? `${word}, wants attention` : word}
      />
      <bdi class="name">{session.name}</bdi>
      {aside}
      {typeof remark === 'string' ? <Line class="remark" text={remark} /> : <span class="remark">{remark}</span>}
    </button>
  );
}

export function Sidebar({
  overview,
  workspace,
  actions,
}: {
  overview: Overview;
  workspace: Workspace | undefined;
  actions: Actions;
}): JSX.Element {
  const open = overview.sessions.filter((session) => !session.closed);
  const byId = new Map(open.map((session) => [session.id, session]));

  const item = (session: Session, key: string = session.id, children: Branch[] = []): JSX.Element => {
    const { kind, word, reason } = conditionOf(session);
    const call = overview.attention[session.id];
    const remark =
      kind !== 'live'
        ? `${word}: ${reason}`
        : call
          ? detailsOf(call)
          : session.title || session.last_line || session.foreground;
    const tag = session.agent && <bdi class="tag">{session.agent.kind}</bdi>;
    return (
      <li key={key}>
        <Row
          session={session}
          remark={remark}
          aside={tag}
          isCalling={Boolean(call)}
          onClick={() => actions.reveal(session)}
        />
        {children.length > 0 && <ul>{children.map(branch)}</ul>}
      </li>
    );
  };
  const branch = ({ session, children }: Branch): JSX.Element => item(session, session.id, children);
  const closedItem = (session: Session): JSX.Element => (
    <li key={session.id}>
      <Row
        session={session}
        remark={
          typeof session.reap_in_ms === 'number' ? (
            <Countdown session={session} until={overview.listedAt + session.reap_in_ms} />
          ) : (
            session.retention
          )
        }
        aside={<span class="button">Undo</span>}
        onClick={() => actions.run({ verb: 'undo', session: session.id })}
      />
    </li>
  );
  const restoreAll = (
    <button class="button" onClick={() => actions.run({ verb: 'restore' })}>
      Restore all
    </button>
  );

  return (
    <aside>
      <div>
        <Group title="Lost" extra={restoreAll}>
          {open.filter(({ lost }) => lost).map((session) => item(session))}
        </Group>
        <Group title="Agents">{lineageOf(open).map(branch)}</Group>
        {workspace?.windows.slice(1).map(({ name, views }) => (
          <Group key={name} title={name} extra={<span class="count">{views.length}</span>}>
            {views.flatMap(({ session, app }) =>
              [byId.get(session) ?? []].flat().map((found) => item(found, `${session} ${app}`)),
            )}
          </Group>
        ))}
        <Group title="Without a view">
          {open.filter(({ views }) => views.length === 0).map((session) => item(session))}
        </Group>
        <p class="hint">Agents, stashes and closed sessions are listed here.</p>
      </div>
      <Group title="Closed">{undoableOf(overview).map(closedItem)}</Group>
    </aside>
  );
}
