// Which workspace is in view, and which session gets the keys. A tab keeps that through a reload.

import type { Session } from './protocol.js';
import { isInSession, isPhone, kept, Store } from './store.js';

export interface Selection {
  workspace?: string;
  /** If somebody else closes it, none takes its place: the rest of a line must not go to a neighbour. */
  session?: string;
  isZoomed?: boolean;
}

export const selection = kept<Selection>(sessionStorage, 'selection', {});
/** Counts the times that the selected terminal was to get the focus. */
export const focusWishes = new Store(0);

export const workspaceOf = (session: Session): string => session.views[0]?.workspace ?? session.workspace;

/** Whether it is in the window `main` of a workspace. */
export const isTiled = (session: Session, workspace: string | undefined): boolean =>
  session.views.some((view) => view.workspace === workspace && view.window === 'main');

export const focusTerminal = (): void => focusWishes.set(focusWishes.value + 1);

export function select(next: Selection): void {
  selection.set(next);
  focusTerminal();
}

/** One that is not in the grid is shown alone, so that a look rearranges nothing for other apps. */
export function show(session: Session): void {
  const { workspace, isZoomed } = selection.value;
  select({ workspace: isTiled(session, workspace) ? workspace : workspaceOf(session), session: session.id, isZoomed });
  if (isPhone.value && !isInSession.value) {
    history.pushState('session', '');
    isInSession.set(true);
  }
}
