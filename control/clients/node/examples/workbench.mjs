// An app with tabs, which can be killed or updated at any moment. @xterm/headless stands in for its windows.
//
//   node workbench.mjs LAYOUT.json [PTYKEEP]
//
// It reads one command a line, and answers in JSON:
//   open KEY [COMMAND]    type KEY TEXT    show KEY    close KEY    quit

import { existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

import xterm from '@xterm/headless';
import * as pty from 'ptykeep';

const [layoutFile = 'layout.json', executable] = process.argv.slice(2);
const client = pty.configure({ app: 'workbench', executable });
const say = (message) => console.log(JSON.stringify(message));

/** The app's own state: each tab's command by its key. */
const layout = new Map(existsSync(layoutFile) ? JSON.parse(readFileSync(layoutFile, 'utf8')) : []);
const tabs = new Map();

function saveLayout() {
  writeFileSync(`${layoutFile}.new`, JSON.stringify([...layout]));
  renameSync(`${layoutFile}.new`, layoutFile);
}

/** As it was for node-pty, but for `key`. */
function openTab(key) {
  const screen = new xterm.Terminal({ cols: 80, rows: 24, allowProposedApi: true });
  const terminal = pty.spawn('sh', ['-c', layout.get(key)], { key, name: 'xterm-256color', cols: 80, rows: 24 });
  terminal.onData((data) => screen.write(data));
  screen.onData((data) => terminal.write(data));
  terminal.onExit(({ exitCode }) => screen.write(`\r\n[exited with ${exitCode}]`));
  tabs.set(key, { terminal, screen });
  return { opened: key, pid: terminal.pid };
}

/** The quit handler from the days of node-pty. It is harmless after `disconnect`. */
function killEveryTerminal() {
  for (const { terminal } of tabs.values()) terminal.kill();
}

async function quit() {
  const disconnected = client.disconnect();
  killEveryTerminal();
  await disconnected;
  process.exit(0);
}

const commands = {
  open(key, command) {
    if (tabs.has(key)) throw new Error(`${key} is open`);
    layout.set(key, command || 'exec sh');
    saveLayout();
    return openTab(key);
  },
  type(key, text) {
    tabs.get(key).terminal.write(`${text}\r`);
    return { typed: key };
  },
  async show(key) {
    const { screen } = tabs.get(key);
    await new Promise((parsed) => screen.write('', parsed));
    const buffer = screen.buffer.active;
    const lines = Array.from({ length: buffer.length }, (_, row) => buffer.getLine(row).translateToString().trimEnd());
    return { shown: key, text: lines.join('\n').trimEnd(), cursor: [buffer.cursorX, buffer.cursorY] };
  },
  async close(key) {
    await tabs.get(key).terminal.close();
    tabs.delete(key);
    layout.delete(key);
    saveLayout();
    return { closed: key };
  },
  quit,
};

process.on('SIGINT', quit).on('SIGTERM', quit);

// An update that fails leaves the old daemons serving, so the app goes on.
await client.upgrade().catch((error) => say({ error: error.message }));
const { kept } = await client.restore(() => {
  for (const key of layout.keys()) say(openTab(key));
  return [{ name: 'workbench', views: [...layout.keys()].map((key) => ({ key })) }];
});
say({ ready: kept });

for await (const line of createInterface({ input: process.stdin })) {
  const [, name, key, rest] = /^(\S*) ?(\S*) ?(.*)$/s.exec(line);
  try {
    if (!Object.hasOwn(commands, name)) throw new Error(`the commands are ${Object.keys(commands).join(', ')}`);
    if (name !== 'open' && name !== 'quit' && !tabs.has(key)) throw new Error(`there is no tab ${key}`);
    say(await commands[name](key, rest));
  } catch (error) {
    say({ error: error.message });
  }
}
await quit();
