// The commands of the palette.

import { dialog, type Action, type Actions } from './actions.js';
import { askToNotify } from './attention.js';
import { focusSidebar } from './keys.js';
import { findsIn } from './parts/find.js';
import type { Session } from './protocol.js';
import { isTiled, select, selection } from './selection.js';
import { chosenTheme, isPhone, readsAloud } from './store.js';
import { errand } from './terminal/screen.js';
import { forgetLoss, losses } from './terminal/stream.js';

const command = (label: string, run: () => void): Action => ({ label, run });

function commandsOn(session: Session, actions: Actions): (Action | false | null | undefined)[] {
  const { id, name } = session;
  const { workspace, isZoomed } = selection.value;
  const remedy = actions.remedyFor(session);
  const hasGrid = !isPhone.value && session.views.length > 0;
  const takesKeys = !isPhone.value && session.liveness === 'live';
  return [
    id in losses.value && command(`Continue typing in ${name}`, () => forgetLoss(id)),
    remedy && { ...remedy, label: `${remedy.label}: ${name}` },
    hasGrid &&
      isTiled(session, workspace) &&
      command(isZoomed ? 'Zoom out' : 'Zoom in', () => select({ ...selection.value, isZoomed: !isZoomed })),
    hasGrid && !isTiled(session, workspace) && command(`Put ${name} into the grid`, () => actions.tile(session)),
    command(`Find in ${name}`, () => findsIn.set(id)),
    takesKeys && command(`Fit ${name} to its pane`, () => errand.set({ session: id, run: (screen) => screen.drive() })),
    takesKeys &&
      command(`Type Ctrl-\\ in ${name}`, () =>
        errand.set({ session: id, run: ({ terminal }) => terminal.input('\x1c') }),
      ),
    command(`Rename ${name}`, () => dialog.set('rename')),
    session.agent && session.liveness === 'live' && command(`Put ${name} to sleep`, () => actions.sleep(session)),
    command(`Close ${name}`, () => actions.close(session)),
  ];
}

export function commandsFor(sessions: Session[], current: Session | undefined, actions: Actions): Action[] {
  const themes = (['light', 'dark', 'system'] as const).filter((theme) => theme !== chosenTheme.value);
  const all = [
    command('New session', () => dialog.set('new')),
    ...(current ? commandsOn(current, actions) : []),
    command('Undo the last close', () => actions.undo()),
    sessions.some(({ lost }) => lost) && command('Restore all lost sessions', () => actions.restoreAll()),
    command('Show the events', () => dialog.set('events')),
    command('Go to the side bar', () => setTimeout(focusSidebar)),
    command('Notify me when a session needs me', askToNotify),
    ...themes.map((theme) => command(`Use the ${theme} theme`, () => chosenTheme.set(theme))),
    command(`Turn screen reader mode ${readsAloud.value ? 'off' : 'on'}`, () => readsAloud.set(!readsAloud.value)),
    command('Help with keys', () => dialog.set('help')),
  ];
  return all.filter((entry) => !!entry);
}
