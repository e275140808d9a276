// The agents as a tree.

import type { Session } from '../protocol.js';

export interface Branch {
  session: Session;
  children: Branch[];
}

/** The agents, with any other session that is an agent's ancestor. One whose parent is not listed is a root. */
export function lineageOf(sessions: Session[]): Branch[] {
  const ids = new Set(sessions.map((session) => session.id));
  const byParent = Map.groupBy(sessions, ({ parent }) => (parent && ids.has(parent) ? parent : null));
  const under = (parent: string | null): Branch[] =>
    (byParent.get(parent) ?? [])
      .map((session) => ({ session, children: under(session.id) }))
      .filter(({ session, children }) => session.agent || children.length > 0);
  return under(null);
}
