// ptykeep has Node load this into gemini, which takes no hook for a single launch. It does three things.
//
// 1. It tells ptykeep which conversation gemini is in, as the records of its chat file show.
// 2. It keeps a chat file from being written until it has a message. A gemini that starts takes an empty chat file for
//    a damaged one, and deletes every file of that conversation; and `--resume` makes such a file.
// 3. It passes a hangup on from gemini's launcher, which ignores it, and so would outlive its terminal.

const { execFile } = require('node:child_process');
const fs = require('node:fs');
const { syncBuiltinESMExports } = require('node:module');

const CHAT_FILE = /\/chats\/session-[^/]*\.jsonl$/;
/** How the user's messages begin that gemini does not count. */
const NOT_COUNTED = /^\s*(\/|\?|<session_context>|<hook_context>)/;

/** The lines that wait, for each chat file that has no message yet. */
const waiting = new Map();
let reports = Promise.resolve();

/** One at a time, so that the last conversation is the one that stays. */
function report(id) {
  const words = ['agent', 'report', JSON.stringify({ session_id: id })];
  const run = (done) => execFile(process.env.PTYKEEP_BIN ?? 'ptykeep', words, done);
  reports = reports.then(() => new Promise(run)).catch(() => {});
}

/** Whether a record is known to be no message. Anything unknown counts as one, so that it is never held back. */
function isEmpty(record) {
  if (record.$set) return (record.$set.messages ?? []).every(isEmpty);
  if (record.type !== 'user') return ['info', 'warning', 'error'].includes(record.type);
  return NOT_COUNTED.test(typeof record.content === 'string' ? record.content : (record.content[0].text ?? ''));
}

/** Takes one line for a chat file, and gives what is to be written now. */
function admit(file, line) {
  const record = JSON.parse(line);
  if (record.sessionId && record.projectHash && !record.messages) {
    report(record.sessionId);
    waiting.set(file, [line]);
    return '';
  }
  if (record.$set?.sessionId) {
    // A conversation is resumed in its old file, so the new one is not needed.
    report(record.$set.sessionId);
    waiting.clear();
  }
  if (!waiting.has(file) || !isEmpty(record)) return release(file, line);
  waiting.get(file).push(line);
  return '';
}

function release(file, line) {
  const lines = waiting.get(file) ?? [];
  waiting.delete(file);
  return lines.join('') + line;
}

function watchChatFiles() {
  const append = fs.appendFileSync;
  fs.appendFileSync = (file, data, ...options) => {
    if (typeof file !== 'string' || typeof data !== 'string' || !CHAT_FILE.test(file)) {
      return append(file, data, ...options);
    }
    let text;
    try {
      text = admit(file, data);
    } catch {
      text = release(file, data);
    }
    return text === '' ? undefined : append(file, text, ...options);
  };
  syncBuiltinESMExports();
}

/** Neither a tool call nor gemini's container is to load this file. */
function leaveNodeOptions() {
  const rest = (process.env.NODE_OPTIONS ?? '').replace(/ ?--require "[^"]*\/ptykeep-gemini\.cjs"/, '');
  if (rest) process.env.NODE_OPTIONS = rest;
  else delete process.env.NODE_OPTIONS;
}

// The launcher sets this variable for its child, which is the real gemini.
if (process.env.GEMINI_CLI_NO_RELAUNCH) {
  leaveNodeOptions();
  watchChatFiles();
} else {
  // Pid 0 is this process's own group.
  process.once('SIGHUP', () => process.kill(0, 'SIGHUP'));
}
