// ptykeep's plugin for opencode. It tells the terminal what opencode is doing, and ptykeep which conversation it is in.
// Outside a ptykeep session it does nothing. `ptykeep agent setup opencode --remove` removes an installed copy.

import { execFile } from 'node:child_process';
import { constants, openSync, writeSync } from 'node:fs';

const MESSAGE_BYTES = 2048;
/** The commands that have no screen, and so do not own the terminal. */
const HEADLESS = ['acp', 'run', 'serve', 'web'];
const OWNER = Symbol.for('ptykeep.plugin');

/** The sessions of sub-agents. */
const children = new Set();
/** The other sessions, while they work. */
const busy = new Set();
/** The open permissions and questions, by their ids. */
const requests = new Map();
/** The state that the present work will end in. */
let outcome = 'idle';
let terminal;
let written;
let reports = Promise.resolve();

/** A tool call runs without a controlling terminal, so a nested opencode gets none. */
function openTerminal() {
  if (!process.env.PTYKEEP_SESSION || process.argv.slice(2).some((word) => HEADLESS.includes(word))) return undefined;
  try {
    return openSync('/dev/tty', constants.O_WRONLY | constants.O_NOCTTY);
  } catch {
    return undefined;
  }
}

function encode(message) {
  const bytes = new Uint8Array(MESSAGE_BYTES);
  const { written: length } = new TextEncoder().encodeInto(message.replace(/\p{Cc}+/gu, ' '), bytes);
  return Buffer.from(bytes.subarray(0, length)).toString('base64');
}

/** Writes OSC 7501, if the state has changed. */
function publish() {
  const [request] = requests.values();
  const state = request ? 'blocked' : busy.size > 0 ? 'working' : outcome;
  const details = request ? `:kind=${request.kind}:msg=${encode(request.message)}` : '';
  const sequence = `\x1b]7501;state=${state}:source=hook${details}\x1b\\`;
  if (sequence === written) return;
  try {
    writeSync(terminal, sequence);
    written = sequence;
  } catch {
    // The terminal has gone.
  }
}

/** One at a time, so that the last conversation is the one that stays. */
function report(id) {
  const words = ['agent', 'report', JSON.stringify({ session_id: id })];
  const run = (done) => execFile(process.env.PTYKEEP_BIN ?? 'ptykeep', words, done);
  reports = reports.then(() => new Promise(run)).catch(() => {});
}

function handleStatus({ sessionID, status }) {
  if (status.type === 'idle') {
    busy.delete(sessionID);
    // Requests that an interruption leaves behind get no reply.
    for (const [id, request] of requests) {
      if (request.sessionID === sessionID || busy.size === 0) requests.delete(id);
    }
  } else if (!children.has(sessionID)) {
    if (!busy.has(sessionID)) report(sessionID);
    busy.add(sessionID);
    outcome = 'done';
  }
}

function handle({ type, properties }) {
  const { id, sessionID } = properties;
  switch (type) {
    case 'session.created':
    case 'session.updated':
      if (properties.info.parentID) children.add(properties.info.id);
      break;
    case 'session.status':
      handleStatus(properties);
      break;
    case 'session.error':
      if (busy.has(sessionID)) outcome = properties.error?.name === 'MessageAbortedError' ? 'idle' : 'error';
      break;
    case 'permission.asked': {
      const subject = properties.metadata?.command ?? properties.patterns?.join(', ') ?? '';
      requests.set(id, { sessionID, kind: 'permission', message: `approve ${properties.permission}: ${subject}` });
      break;
    }
    case 'question.asked':
      requests.set(id, { sessionID, kind: 'question', message: properties.questions?.[0]?.question ?? 'a question' });
      break;
    case 'permission.replied':
    case 'question.replied':
    case 'question.rejected':
      requests.delete(properties.requestID);
      break;
    default:
      return;
  }
  publish();
}

export const Ptykeep = async () => {
  // The copy of one launch and an installed copy may both be loaded. The first does the work.
  globalThis[OWNER] ??= import.meta.url;
  if (globalThis[OWNER] !== import.meta.url) return {};
  terminal ??= openTerminal();
  if (terminal === undefined) return {};
  publish();
  return { event: async ({ event }) => handle({ properties: {}, ...event }) };
};
