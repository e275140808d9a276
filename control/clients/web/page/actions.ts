// What the user can have done, and what the page then says.

import { change, look } from './calls.js';
import type { Link } from './link.js';
import type { api, Results, Session } from './protocol.js';
import { select, selection, show } from './selection.js';
import { Store } from './store.js';
import { forgetLoss } from './terminal/stream.js';
import { conditionOf } from './words.js';

export interface Notice {
  text: string;
  /** It stays until it is dismissed. */
  isError?: boolean;
  undoes?: Session;
}

export interface Action {
  label: string;
  run(): void;
}

export const notice = new Store<Notice | undefined>(undefined);
export const dialog = new Store<'new' | 'palette' | 'events' | 'help' | 'rename' | undefined>(undefined);

function noticeOfRestore(lines: api.Restored[]): Notice {
  const back = lines.filter(({ action }) => action === 'started' || action === 'resumed');
  const others = lines.filter(({ action }) => action === 'failed' || action === 'skipped');
  const words = [back.length > 0 ? `Restored ${back.map(({ name }) => name).join(', ')}.` : 'Nothing was restored.'];
  words.push(
    ...others.map(
      ({ name, action, reason }) => `${name} ${action === 'failed' ? 'failed' : 'was skipped'}: ${reason}.`,
    ),
  );
  return { text: words.join(' '), isError: others.length > 0 };
}

export class Actions {
  /** The calls that are under way. A second click on a slow link adds nothing. */
  private readonly busy = new Set<string>();

  constructor(readonly link: Link) {}

  /** Going to a session clears its call for attention, in control and so everywhere. */
  attend(session: Session): void {
    if (session.attention) look(this.link, 'session.seen', { session: session.id }).catch(() => undefined);
  }

  visit(session: Session): void {
    show(session);
    this.attend(session);
  }

  close({ id }: Session): void {
    this.run('session.close', { session: id }, (closed) => {
      if (selection.value.session === id) select({ workspace: selection.value.workspace });
      return { text: `Closed ${closed.name}.`, undoes: closed };
    });
  }

  /** Without a session, control chooses the one that was closed last. */
  undo(session?: Session): void {
    this.run('session.undo', { session: session?.id }, (back) => {
      show(back);
      return { text: `${back.name} is back.` };
    });
  }

  restoreAll(): void {
    this.run('session.restore', { all_apps: true }, noticeOfRestore);
  }

  tile({ id, views }: Session): void {
    this.run('session.focus', { session: id, app: views[0]?.app }, ({ name }) => ({ text: `${name} is in the grid.` }));
  }

  sleep({ id }: Session): void {
    this.run('session.sleep', { session: id }, ({ name }) => ({ text: `${name} is asleep.` }));
  }

  /** The one thing that helps a session which does not run. */
  remedyFor(session: Session): Action | undefined {
    const { id, cwd, name, incarnation } = session;
    const remedy = (label: string, start: () => void): Action => ({
      label,
      run() {
        forgetLoss(id);
        start();
      },
    });
    const started = (): Notice => ({ text: `${name} runs again.` });
    switch (conditionOf(session).kind) {
      case 'asleep':
        return remedy('Wake', () => this.run('session.open', { session: id, cwd }, started));
      case 'lost':
        return remedy('Restore', () => this.run('session.restore', { sessions: [id] }, noticeOfRestore));
      case 'exited':
      case 'failed':
        return remedy('Run again', () => this.run('session.restart', { session: id, incarnation }, started));
      default:
        return undefined;
    }
  }

  private run<M extends keyof Results>(method: M, params: object, then: (result: Results[M]) => Notice): void {
    const key = JSON.stringify([method, params]);
    if (this.busy.has(key)) return;
    this.busy.add(key);
    change(this.link, method, params)
      .then(then)
      .then(
        (said) => notice.set(said),
        (error: Error) => notice.set({ text: error.message, isError: true }),
      )
      .finally(() => this.busy.delete(key));
  }
}
