import assert from 'node:assert/strict';
import { test } from 'node:test';
import { testOnBoth, useBrowser } from './browser.js';
import { eventually, install, SHELL } from './installation.js';

const open = await useBrowser();

/** Echoes each line once as it is typed, and once with a count. */
const COUNTER = 'echo ready; n=0; while read -r line; do echo "$((++n)):$line"; done';
const counted = (words) => ['ready', ...words.flatMap((word, index) => [word, `${index + 1}:${word}`])];

async function counter(t, device) {
  const keep = await install(t);
  const { pid } = await keep.script('work', COUNTER);
  const tab = await open(t, keep.link, device);
  await tab.visit('work');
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
});

testOnBoth('a line that is begun while its host hangs arrives whole', async (t, device) => {
  const { keep, tab } = await counter(t, device);
  const { host } = await keep.daemons();
  // First the pane has to attach through the hang, and then it drives already.
  for (const number of [1, 2]) {
    keep.signal(host, 'SIGSTOP');
    await tab.page.keyboard.type('rm -i x ');
    await tab.says('What you typed is waiting');
    await tab.says('A host does not answer');
    await tab.pane('work').getByText('unverifiable', { exact: true }).waitFor();
    keep.signal(host, 'SIGCONT');
    await tab.page.keyboard.type('tail\n');
    await tab.sees('work', `${number}:rm -i x tail`);
    await tab.page.getByText('A host does not answer').waitFor({ state: 'detached' });
  }
});

testOnBoth('after keys that the server has missed, none is sent until the user has been told', async (t, device) => {
  const { keep, tab, say, hasEchoedAll } = await counter(t, device);
  await say('before');
  await hasEchoedAll();
  await keep.killServer();
  await tab.says('Run ptykeep dashboard');
  await tab.page.keyboard.type('rm -i x ');
  await keep.startServer(keep.link.port);
  await tab.page.getByText('Run ptykeep dashboard').waitFor({ state: 'detached' });
  await tab.page.keyboard.type('tail\n');
  await tab.pane('work').getByRole('alert').getByText('was not sent').waitFor();
  await tab.hit(tab.button('Continue typing'));
  await say('after');
  await hasEchoedAll();

  // These go out, and are never taken.
  keep.server.kill('SIGSTOP');
  await tab.page.keyboard.type('rm -i y ');
  await keep.killServer();
  await tab.pane('work').getByRole('alert').getByText('may not have arrived').waitFor();
});

testOnBoth(
  'a server or a control that hangs is named, and a start that was cancelled never happens',
  async (t, device) => {
    const { keep, tab } = await counter(t, device);
    const { control } = await keep.daemons();
    for (const [signal, words] of [
      [(name) => keep.server.kill(name), 'server does not answer'],
      [(name) => keep.signal(control, name), 'Control does not answer'],
    ]) {
      await tab.list();
      await tab.hit(tab.button('New session'));
      signal('SIGSTOP');
      await tab.hit(tab.button('Start'));
      await tab.hit(tab.button('Cancel'));
      await tab.says(words);
      await tab.says('Not verified');
      signal('SIGCONT');
      await tab.button('Protected').waitFor();
    }
    await tab.command('Undo the last close');
    await tab.page
      .locator('.message.error')
      .getByText(/undo|closed/)
      .waitFor();
    assert.deepEqual(
      (await keep.run('ls', '--all')).map(({ name }) => name),
      ['work'],
    );
  },
);

testOnBoth('a control that was stopped stays stopped, and terminals work without it', async (t, device) => {
  const { keep, tab, say, hasEchoedAll } = await counter(t, device);
  await say('before');
  await hasEchoedAll();
  await keep.run('control', 'stop');
  await tab.says('Control is stopped');
  await say('without');
  await hasEchoedAll();
  const second = await open(t, keep.link);
  await second.says('Control is stopped');
  assert.equal((await keep.daemons()).control, undefined);
  await keep.run('control', 'start');
  await second.sees('work', '2:without');
  await tab.page.getByText('Control is stopped').waitFor({ state: 'detached' });
});

test('lost sessions are restored below their old screens', async (t) => {
  const keep = await install(t);
  for (const name of ['one', 'two']) await keep.run('new', name, '--app', `app-${name}`, ...SHELL);
  await keep.script('build', 'echo made; sleep 1000');
  const tab = await open(t, keep.link);
  await tab.enter('one', 'echo old-$((1+1))');
  await keep.run('wait', 'one', '--text', 'old-2');
  await keep.crash();
  await tab.hit(tab.button('Restore all'));
  await tab.says(/Restored one, two\. build was skipped/);
  await tab.enter('one', 'echo new-$((1+2))');
  await tab.sees('one', 'new-3');
  await tab.sees('one', 'old-2');
});
