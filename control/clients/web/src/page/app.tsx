// The page as a whole: what is chosen, and what each key and button does.

import type { JSX } from 'preact';
import { useEffect, useLayoutEffect, useState } from 'preact/hooks';
import type { Command, Outcome, Overview } from '../protocol.js';
import type { Actions } from './actions.js';
import { focusGrid, handleKey, type KeyActions } from './keys.js';
import type { Link } from './link.js';
import { KeysDialog, NewDialog } from './parts/dialogs.js';
import { EventLog } from './parts/event-log.js';
import { Grid } from './parts/grid.js';
import { Sidebar } from './parts/sidebar.js';
import { StatusBar } from './parts/status-bar.js';
import { TopBar } from './parts/top-bar.js';
import { undoableOf } from './undoable.js';

export function App({ link }: { link: Link }): JSX.Element {
  const [{ phase, overview }, setState] = useState(link.state);
  useLayoutEffect(() => {
    link.onChange = setState;
  }, [link]);
  if (overview) return <Dashboard link={link} overview={overview} online={phase === 'open'} />;
  return (
    <div class="empty" role="status">
      <img src="/icon.svg" alt="" />
      <h2>{phase === 'refused' ? 'This page needs its link' : 'Connecting…'}</h2>
      {phase === 'refused' && (
        <p>Open the one that the dashboard printed when it started. Each start has a new token.</p>
      )}
    </div>
  );
}

function Dashboard({ link, overview, online }: { link: Link; overview: Overview; online: boolean }): JSX.Element {
  const [chosen, choose] = useState(sessionStorage.getItem('workspace'));
  const [zoomedId, zoom] = useState<string>();
  const [wanted, want] = useState<string>();
  const [dialog, openDialog] = useState<'new' | 'keys'>();
  const [showsEvents, showEvents] = useState(true);
  const [outcome, setOutcome] = useState<Outcome>();
  const [isVisible, setVisible] = useState(!document.hidden);

  const { workspaces, attention, events } = overview;
  const open = overview.sessions.filter((session) => !session.closed);
  const workspace = workspaces.find(({ name }) => name === chosen) ?? workspaces[0];
  const zoomed = open.find(({ id }) => id === zoomedId);
  const calling = open.filter(({ id }) => id in attention);

  const enter = (name: string | undefined): void => {
    if (name === undefined) return;
    sessionStorage.setItem('workspace', name);
    choose(name);
    zoom(undefined);
  };
  const run = async (command: Command): Promise<Outcome> => {
    const result = await link.ask(command);
    setOutcome(result);
    want(result.session);
    return result;
  };
  const actions: Actions = {
    run(command) {
      // The pane or the row that has the focus may be about to go.
      focusGrid();
      void run(command);
    },
    reveal: ({ id }) => want(id),
    toggleZoom: (id) => zoom(zoomed?.id === id ? undefined : id),
    openDialog,
  };

  // A session that is wanted may take a few steps to come into view: its listing, its workspace, its place in `main`.
  useLayoutEffect(() => {
    const session = open.find(({ id }) => id === wanted);
    if (!session || dialog) return;
    const input = document.querySelector<HTMLElement>(`.pane[data-session="${session.id}"]:not([inert]) textarea`);
    const view = session.views.find((view) => view.workspace === workspace?.name) ?? session.views[0];
    if (input) {
      input.focus();
      want(undefined);
    } else if (
      view &&
      (zoomed || view.workspace !== workspace?.name) &&
      workspaces.some(({ name }) => name === view.workspace)
    ) {
      enter(view.workspace);
    } else if (view && view.window !== 'main') {
      want(undefined);
      // What is typed before its terminal is there must not be taken for commands.
      (document.activeElement as HTMLElement | null)?.blur();
      void run({ verb: 'unstash', session: session.id, app: view.app });
    } else if (!view) {
      zoom(session.id);
    }
  });

  const step = (by: number): void => {
    focusGrid();
    enter(workspaces.at((workspaces.findIndex((other) => other === workspace) + by) % workspaces.length)?.name);
  };
  const keys: KeyActions = {
    Enter: (session) => want(session ?? zoomed?.id ?? workspace?.windows[0]?.views[0]?.session),
    z: (session) => (session ? actions.toggleZoom(session) : zoom(undefined)),
    a: () => want(calling[0]?.id),
    n: () => openDialog('new'),
    x: (session) => session && actions.run({ verb: 'close', session }),
    u: () => {
      const session = undoableOf(overview)[0]?.id;
      if (session) actions.run({ verb: 'undo', session });
      else setOutcome({ ok: false, text: 'There is nothing to undo.' });
    },
    r: (session) => session && actions.run({ verb: 'restore', session }),
    R: () => actions.run({ verb: 'restore' }),
    '[': () => step(-1),
    ']': () => step(1),
    e: () => showEvents(!showsEvents),
    '?': () => openDialog('keys'),
  };

  useLayoutEffect(() => {
    const listening = new AbortController();
    const { signal } = listening;
    addEventListener('keydown', (event) => handleKey(event, keys), { signal });
    addEventListener('focus', () => link.send({ type: 'refresh' }), { signal });
    document.addEventListener('visibilitychange', () => setVisible(!document.hidden), { signal });
    return () => listening.abort();
  });
  useLayoutEffect(focusGrid, []);
  // The workspace in view stays in view, whatever others appear before it.
  useLayoutEffect(() => choose(workspace?.name ?? null), [workspace?.name]);
  useEffect(() => {
    document.title = calling.length > 0 ? `(${calling.length}) ptykeep` : 'ptykeep';
  }, [calling.length]);
  useEffect(() => {
    const timer = outcome && setTimeout(() => setOutcome(undefined), outcome.ok ? 6000 : 20_000);
    return () => clearTimeout(timer);
  }, [outcome]);

  return (
    <div class="dashboard" data-stale={!online || !overview.status || undefined}>
      <TopBar workspaces={workspaces} current={workspace} calling={calling} enter={enter} actions={actions} />
      <Sidebar overview={overview} workspace={workspace} actions={actions} />
      <Grid
        overview={overview}
        workspace={workspace}
        zoomed={zoomed}
        link={link}
        online={online}
        isVisible={isVisible}
        actions={actions}
      />
      {showsEvents && <EventLog events={events} />}
      <StatusBar status={overview.status} online={online} outcome={outcome} />
      {dialog === 'new' && (
        <NewDialog workspaces={workspaces} current={workspace} run={run} onClose={() => openDialog(undefined)} />
      )}
      {dialog === 'keys' && <KeysDialog onClose={() => openDialog(undefined)} />}
    </div>
  );
}
