// The page as a whole: the list beside the terminals on a desk, and one or the other on a phone.

import type { JSX } from 'preact';
import { useLayoutEffect, useMemo } from 'preact/hooks';
import { Actions, dialog } from './actions.js';
import { callersAmong, useAttention, useWitness } from './attention.js';
import { focusSelected, listenToInput } from './keys.js';
import type { Link, Overview } from './link.js';
import { Composer } from './parts/composer.js';
import { EventsDialog, HelpDialog, RenameDialog } from './parts/dialogs.js';
import { findsIn } from './parts/find.js';
import { Grid } from './parts/grid.js';
import { NewDialog } from './parts/new-dialog.js';
import { Palette } from './parts/palette.js';
import { Sidebar } from './parts/sidebar.js';
import { outageOf, StatusBar } from './parts/status-bar.js';
import type { Surroundings } from './protocol.js';
import { focusWishes, isTiled, selection, workspaceOf } from './selection.js';
import { isInSession, isPhone, useStore } from './store.js';

interface Props {
  link: Link;
  overview: Overview;
  surroundings: Surroundings;
}

export function Dashboard({ link, overview, surroundings }: Props): JSX.Element {
  const actions = useMemo(() => new Actions(link), [link]);
  const [chosen, shownDialog, wishes] = [useStore(selection), useStore(dialog), useStore(focusWishes)];
  const [onPhone, inSession, finding] = [useStore(isPhone), useStore(isInSession), useStore(findsIn)];
  const open = overview.sessions.filter(({ closed }) => !closed);
  const workspaces = [
    ...new Set(open.flatMap((session) => [workspaceOf(session), ...session.views.map((view) => view.workspace)])),
  ];
  const workspace = workspaces.find((name) => name === chosen.workspace) ?? workspaces[0];
  const tiled = onPhone ? [] : open.filter((session) => isTiled(session, workspace));
  const current =
    onPhone && !inSession ? undefined : chosen.session ? open.find(({ id }) => id === chosen.session) : tiled[0];
  const callers = callersAmong(open);
  const outage = outageOf(link.state.phase, overview.status);

  useLayoutEffect(listenToInput, []);
  // What is in view stays in view, whatever appears before it.
  useLayoutEffect(() => {
    if (current && !chosen.session) selection.set({ workspace, session: current.id });
  });
  useLayoutEffect(() => {
    if (finding && finding !== current?.id) findsIn.set(undefined);
    if (!shownDialog && !onPhone && finding !== current?.id) focusSelected();
  }, [wishes, shownDialog, current?.id, finding]);
  useLayoutEffect(() => {
    if (shownDialog === 'rename' && !current) dialog.set(undefined);
  });
  useAttention(callers, (session) => actions.visit(session));
  useWitness(current, (session) => actions.attend(session));

  return (
    <div class="dashboard" data-phone={onPhone || undefined} data-stale={outage?.isStale || undefined}>
      {!(onPhone && current) && (
        <Sidebar
          overview={overview}
          callers={callers}
          workspaces={workspaces}
          workspace={workspace}
          current={current}
          actions={actions}
        />
      )}
      {(!onPhone || current) && (
        <Grid
          tiled={tiled}
          current={current}
          isZoomed={!!chosen.isZoomed}
          callers={callers}
          home={surroundings.home}
          actions={actions}
        >
          {onPhone && current && <Composer key={current.id} session={current} actions={actions} />}
        </Grid>
      )}
      <StatusBar status={overview.status} outage={outage} actions={actions} />
      {shownDialog === 'palette' && <Palette sessions={open} current={current} actions={actions} />}
      {shownDialog === 'new' && (
        <NewDialog link={link} sessions={open} current={current} workspace={workspace} surroundings={surroundings} />
      )}
      {shownDialog === 'events' && <EventsDialog link={link} overview={overview} />}
      {shownDialog === 'rename' && current && <RenameDialog link={link} session={current} />}
      {shownDialog === 'help' && <HelpDialog />}
    </div>
  );
}
