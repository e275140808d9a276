// The page's commands, as calls of the API.

import { homedir } from 'node:os';
import { delimiter, resolve } from 'node:path';
import type { api, Client } from 'ptykeep';
import type { Command, Outcome } from '../protocol.js';

/** The server's environment, without what `npm start` has added to it. */
function environment(): Record<string, string> {
  const isNpms = (name: string): boolean =>
    /^(npm_|INIT_CWD$|NODE$|COLOR$)/.test(name) && 'npm_execpath' in process.env;
  const kept = Object.entries(process.env).filter(([name]) => !isNpms(name));
  const folders = process.env.PATH?.split(delimiter) ?? [];
  // npm puts its folders first, and this one last among them.
  const path = folders.slice(folders.findLastIndex((folder) => folder.endsWith('node-gyp-bin')) + 1).join(delimiter);
  return {
    ...(Object.fromEntries(kept) as Record<string, string>),
    ...(path && { PATH: path }),
    TERM: 'xterm-256color',
    COLORTERM: 'truecolor',
  };
}

function outcomeOfRestore(lines: api.Restored[]): Outcome {
  const back = lines.filter(({ action }) => action === 'started' || action === 'resumed');
  const others = lines.filter(({ action }) => action === 'failed' || action === 'skipped');
  const words = [back.length > 0 ? `Restored ${back.map(({ name }) => name).join(', ')}.` : 'Nothing was restored.'];
  words.push(
    ...others.map(
      ({ name, action, reason }) => `${name} ${action === 'failed' ? 'failed' : 'was skipped'}: ${reason}.`,
    ),
  );
  return { ok: others.length === 0, text: words.join(' ') };
}

// No call names the dashboard as its app: it acts for its user, as the command line does.
async function call(client: Client, command: Command): Promise<Outcome> {
  switch (command.verb) {
    case 'close': {
      const { name } = await client.call('session.close', { session: command.session });
      return { ok: true, text: `Closed ${name}. Press u to undo.` };
    }
    case 'undo': {
      const { id, name } = await client.call('session.undo', { session: command.session });
      return { ok: true, text: `${name} is back.`, session: id };
    }
    case 'restore': {
      const which = command.session ? { sessions: [command.session] } : { all_apps: true };
      return outcomeOfRestore(await client.call('session.restore', { ...which, env: environment() }));
    }
    case 'unstash': {
      const { id, name } = await client.call('session.focus', { session: command.session, app: command.app });
      return { ok: true, text: `${name} is in the grid.`, session: id };
    }
    case 'new': {
      const { id, name } = await client.call('session.new', {
        name: command.name || undefined,
        workspace: command.workspace || undefined,
        command: command.line ? [process.env.SHELL ?? '/bin/sh', '-c', command.line] : [],
        cwd: resolve(homedir(), command.cwd.replace(/^~(\/|$)/, './')),
        env: environment(),
        focus: true,
      });
      return { ok: true, text: `Started ${name}.`, session: id };
    }
  }
}

/** Never rejects: a failure is an outcome too. */
export async function carryOut(client: Client, command: Command): Promise<Outcome> {
  return call(client, command).catch((error: Error) => ({ ok: false, text: error.message }));
}
