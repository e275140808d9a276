// ptykeep's plugin for opencode's screen. It tells ptykeep which conversation is shown, which opencode's server does not
// know: `/new` and the list of sessions change it without a message.

import { execFile } from 'node:child_process';

/** opencode has no event for a change of its route. */
const POLL_MS = 250;
/** With one of these, the first screen only stands in for a conversation that is being loaded. */
const RESUMES = /^(-c|-s|--continue|--session)(=|$)/;

/** What to report of the screen, if anything. A sub-agent's conversation is never the session's. */
function shown({ route, state }) {
  if (route.current.name === 'home') return { no_conversation: true };
  const session = route.current.name === 'session' && state.session.get(route.current.params.sessionID);
  return session && !session.parentID ? { session_id: session.id } : undefined;
}

async function tui(api) {
  if (!process.env.PTYKEEP_BIN) return;
  let reported = process.argv.some((word) => RESUMES.test(word))
    ? JSON.stringify({ no_conversation: true })
    : undefined;
  let isReporting = false;
  const timer = setInterval(() => {
    const report = JSON.stringify(shown(api));
    if (isReporting || report === undefined || report === reported) return;
    [reported, isReporting] = [report, true];
    execFile(process.env.PTYKEEP_BIN, ['agent', 'report', report], () => (isReporting = false));
  }, POLL_MS);
  timer.unref();
  api.lifecycle.onDispose(() => clearInterval(timer));
}

export default { id: 'ptykeep', tui };
