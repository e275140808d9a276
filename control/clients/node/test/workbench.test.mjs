// The example app, killed and relaunched, beside one that never stops.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { test } from 'node:test';

import { EXECUTABLE, PACKAGE, Sandbox, until } from './rig.mjs';

const KEYS = Array.from({ length: 15 }, (_, at) => `tab-${at}`);
const KILLS = 20;

/** Each prints slowly for every line that it reads, so that kills and upgrades land in the middle of its output. */
function program(at) {
  const line = [
    `printf '\\033[3%dm%s.%s 界😀é\\033[m\\n' $i $n $i`,
    `printf '%s.%s %0150d\\n' $n $i $i`,
    `printf '\\033[%d;%dH\\033[7m%s.%s\\033[m' $((n % 20 + 2)) $((i * 9)) $n $i`,
    `printf '\\r\\033[Kstep %s of %s\\033[' $i $n; sleep 0.02; printf '1m\\347\\225'; sleep 0.02; printf '\\214\\033[m'`,
    `printf '\\033[3;20r\\033[20;1H\\n%s.%s' $n $i`,
  ][at % 5];
  const screen = at % 5 === 2 ? `printf '\\033[?1049h';` : '';
  const answer = `printf '<%s>' $n; for i in 1 2 3 4 5; do ${line}; sleep 0.06; done; printf '[%s]' $n`;
  return `stty -echo; ${screen} printf '[0]'; while read n; do ${answer}; done`;
}

class App {
  constructor(t, sandbox, executable) {
    const args = [join(PACKAGE, 'examples/workbench.mjs'), join(sandbox.root, 'layout.json'), executable];
    this.child = spawn(process.execPath, args, { env: sandbox.env, stdio: ['pipe', 'pipe', 'inherit'] });
    this.exited = once(this.child, 'exit');
    this.lines = createInterface({ input: this.child.stdout })[Symbol.asyncIterator]();
    t.after(() => this.child.kill('SIGKILL'));
  }

  async next() {
    const message = JSON.parse((await this.lines.next()).value);
    assert.equal(message.error, undefined);
    return message;
  }

  /** The pids of the first tabs, as the app reports them. */
  async opened(count) {
    const pids = [];
    while (pids.length < count) pids.push((await this.next()).pid);
    if (count === KEYS.length) assert.deepEqual((await this.next()).ready, KEYS);
    return pids;
  }

  async each(command, text = '') {
    const answers = [];
    this.child.stdin.write(KEYS.map((key) => `${command} ${key} ${text}\n`).join(''));
    while (answers.length < KEYS.length) answers.push(await this.next());
    return answers;
  }

  shows(mark) {
    return until(`every tab showed ${mark}`, async () => {
      const screens = await this.each('show');
      return screens.every(({ text }) => text.includes(mark)) && screens;
    });
  }

  async end(signal) {
    this.child.kill(signal);
    assert.deepEqual(await this.exited, signal === 'SIGKILL' ? [null, signal] : [0, null]);
  }
}

test('15 terminals are the same after 20 kills, quits and upgrades as with none', async (t) => {
  const [sandbox, calm] = [new Sandbox(t), new Sandbox(t)];
  const layout = JSON.stringify(KEYS.map((key, at) => [key, program(at)]));
  for (const { root } of [sandbox, calm]) writeFileSync(join(root, 'layout.json'), layout);
  const reference = new App(t, calm, EXECUTABLE);
  await reference.opened(KEYS.length);
  await reference.shows('[0]');

  const client = sandbox.client();
  const printed = (mark) =>
    Promise.all(
      KEYS.map((key) => client.call('session.wait', { session: `workbench/${key}`, until: { text: mark }, since: 0 })),
    );
  let [executable, major, round, pids] = [EXECUTABLE, 1, 0, []];
  async function launch(tabs) {
    const app = new App(t, sandbox, executable);
    const found = await app.opened(tabs);
    assert.deepEqual(found.slice(0, pids.length), pids.slice(0, tabs));
    if (found.length > pids.length) pids = found;
    return app;
  }
  async function type(app) {
    await printed(`[${round++}]`);
    await Promise.all([app, reference].map((each) => each.each('type', round)));
    await printed(`<${round}>`);
  }

  for (let kill = 0; kill < KILLS; kill++) {
    if (kill % 4 === 3) executable = sandbox.release(++major);
    // Every third is killed in mid-restore, the first of them while its terminals are still being made.
    const app = await launch(kill % 3 === 0 ? 1 + ((kill * 5 + 3) % 11) : KEYS.length);
    if (kill % 3 !== 0) await type(app);
    await app.end('SIGKILL');
    if (kill % 7 === 5) await (await launch(KEYS.length)).end('SIGTERM');
  }

  const last = await launch(KEYS.length);
  await type(last);
  await sandbox.client({ executable: sandbox.release(++major) }).upgrade();
  assert.deepEqual(await last.shows(`[${round}]`), await reference.shows(`[${round}]`));

  const sessions = await client.call('session.list', { all: true });
  assert.deepEqual(
    sessions.map(({ pid, liveness }) => [pid, liveness]),
    pids.map((pid) => [pid, 'live']),
  );
  assert.deepEqual(
    sessions.flatMap(({ views }) => views.map(({ key }) => key)),
    KEYS,
  );
  const { control, hosts } = await client.status();
  assert.deepEqual(
    [control, ...hosts].map(({ version }) => parseInt(version)),
    [major, major],
  );
  const { events } = await client.call('events.list', {});
  const count = (wanted) => events.filter(({ type }) => type === wanted).length;
  assert.deepEqual(['started', 'host-upgraded', 'view-dropped'].map(count), [KEYS.length, major - 1, 0]);
  await Promise.all([last.end('SIGTERM'), reference.end('SIGTERM')]);
});
