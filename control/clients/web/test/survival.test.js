import assert from 'node:assert/strict';
import { test } from 'node:test';
import { useBrowser } from './browser.js';
import { eventually, install, SHELL } from './installation.js';

const open = await useBrowser();

/** Echoes each line once as it is typed, and once with a count. */
const COUNTER = 'echo ready; n=0; while read -r line; do echo "$((++n)):$line"; done';
const counted = (words) => ['ready', ...words.flatMap((word, index) => [word, `${index + 1}:${word}`])];

async function counter(t) {
  const keep = await install(t);
  const { pid } = await keep.script('work', COUNTER);
  const tab = await open(t, keep.link);
  await tab.sees('work', 'ready');
  const words = [];
  const say = async (word) => {
    words.push(word);
    await tab.enter('work', word);
  };
  const hasEchoedAll = () => eventually(async () => assert.deepEqual(await tab.lines('work'), counted(words)));
  return { keep, tab, pid, say, hasEchoedAll };
}

test('typing is echoed once through a kill of each daemon, an upgrade and a reload', async (t) => {
  const { keep, tab, pid, say, hasEchoedAll } = await counter(t);
  const kill = async (daemon) => {
    await eventually(async () => assert.ok((await keep.run('status')).protected));
    const before = (await keep.daemons())[daemon];
    keep.signal(before, 'SIGKILL');
    await say(`${daemon}-killed`);
    await hasEchoedAll();
    await eventually(async () => assert.notEqual((await keep.daemons())[daemon] ?? before, before));
  };
  const reload = async () => {
    await tab.page.reload();
    await hasEchoedAll();
  };
  await say('héllo-世界');
  await hasEchoedAll();
  await kill('control');
  await kill('host');
  await keep.run('upgrade', '--host');
  await say('upgraded');
  await hasEchoedAll();
  // After a reload the pane only watches, so these keys are the first, and have to attach through the outage.
  await reload();
  await kill('host');
  await reload();
  await kill('control');
  assert.equal((await keep.run('show', 'work')).pid, pid);
  const { control, hosts } = await keep.run('status');
  await tab.page.getByTitle(`pid ${control.pid}`).getByText(control.version).waitFor();
  await tab.page.getByTitle(`pid ${hosts[0].pid}`).getByText(hosts[0].version).waitFor();
  await tab.page.getByRole('region', { name: 'Events' }).getByText('host-died').nth(1).waitFor();
});

test('a host that hangs is unverifiable with its reason, and gets the input once it is back', async (t) => {
  const { keep, tab, say, hasEchoedAll } = await counter(t);
  await say('before');
  await hasEchoedAll();
  const { host } = await keep.daemons();
  keep.signal(host, 'SIGSTOP');
  await say('meanwhile');
  await tab.pane('work').getByText('unverifiable', { exact: true }).waitFor();
  await tab
    .pane('work')
    .getByText((await keep.run('show', 'work')).reason)
    .waitFor();
  keep.signal(host, 'SIGCONT');
  await hasEchoedAll();
  await tab.pane('work').getByText('live', { exact: true }).waitFor();
});

test('a control that was stopped stays stopped, and terminals work without it', async (t) => {
  const { keep, tab, say, hasEchoedAll } = await counter(t);
  await say('before');
  await hasEchoedAll();
  await keep.run('control', 'stop');
  await tab.page.getByText('Control is away').waitFor();
  await say('without');
  await hasEchoedAll();
  await tab.hide();
  const second = await open(t, keep.link);
  await second.page.getByText('Control is away').waitFor();
  assert.equal((await keep.daemons()).control, undefined);
  await keep.run('control', 'start');
  await second.sees('work', '2:without');
  await tab.page.getByText('Control is away').waitFor({ state: 'detached' });
  await tab.pane('work').getByText('watching').waitFor();
});

test('keys typed while the server is away are reported, and not sent later', async (t) => {
  const { keep, tab, say, hasEchoedAll } = await counter(t);
  await say('before');
  await hasEchoedAll();
  await keep.killServer();
  await tab.page.getByText('server is away').waitFor();
  await tab.enter('work', 'stale');
  await tab.pane('work').getByText('was not sent').waitFor();
  await hasEchoedAll();
  await keep.startServer(keep.link.port);
  await tab.page.getByText('This page needs its link').waitFor();
  await tab.page.goto(String(keep.link));
  await hasEchoedAll();
  await say('after');
  await hasEchoedAll();
});

test('lost sessions say why, and are restored below their old screens', async (t) => {
  const keep = await install(t);
  for (const name of ['one', 'two']) await keep.run('new', name, '--app', `app-${name}`, ...SHELL);
  await keep.script('build', 'echo made; sleep 1000');
  const tab = await open(t, keep.link);
  await tab.sees('one', '$');
  await tab.enter('one', 'echo old-$((1+1))');
  await tab.sees('one', 'old-2');
  await keep.run('wait', 'one', '--text', 'old-2');
  await keep.crash();
  await tab.pane('one').getByText('its host died').waitFor();
  await tab.group('Lost').getByRole('button', { name: 'Restore all' }).click();
  await tab.page
    .getByRole('status')
    .getByText(/Restored one, two\. build was skipped/)
    .waitFor();
  await tab.pane('build').getByRole('button', { name: 'Restore' }).click();
  await tab.group('Lost').waitFor({ state: 'detached' });
  await tab.enter('one', 'echo new-$((1+2))');
  await tab.sees('one', 'new-3');
  await tab.sees('one', 'old-2');
});
