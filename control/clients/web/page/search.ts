// Finding a session by a few letters.

import type { Session } from './protocol.js';
import { workspaceOf } from './selection.js';
import { conditionOf } from './words.js';

const NOT_IN_NAME = 1000;

/** How badly a word fits a name that has its letters in order: by where it begins, and by what lies between them. */
function misfit(word: string, name: string): number {
  if (name.includes(word)) return Number(!name.startsWith(word)) + Number(name !== word);
  let [at, first] = [-1, -1];
  for (const letter of word) {
    at = name.indexOf(letter, at + 1);
    if (at < 0) return Infinity;
    if (first < 0) first = at;
  }
  return 3 + at - first;
}

export const wordsOf = (query: string): string[] => query.toLowerCase().split(/\s+/).filter(Boolean);

/** Best first. Each word has to fit the name loosely, or to be in one of its other texts. */
export function sessionsThatFit(query: string, sessions: Session[]): Session[] {
  const scored = sessions.map((session) => {
    const { word: state, detail } = conditionOf(session);
    const others = [session.project, workspaceOf(session), session.cwd, session.agent?.kind, state, detail]
      .join(' ')
      .toLowerCase();
    const scores = wordsOf(query).map((word) =>
      Math.min(misfit(word, session.name.toLowerCase()), others.includes(word) ? NOT_IN_NAME : Infinity),
    );
    return { session, score: scores.reduce((sum, score) => sum + score, 0) };
  });
  return scored
    .filter(({ score }) => score < Infinity)
    .sort((one, other) => one.score - other.score)
    .map(({ session }) => session);
}
