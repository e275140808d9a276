// Who needs the user, finding a session, and what can be done to one.

import assert from 'node:assert/strict';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { testOnBoth, useBrowser } from './browser.js';
import { AGENT, eventually, install, report, SHELL } from './installation.js';

const open = await useBrowser();

const openNames = async (keep) => (await keep.run('ls')).map(({ name }) => name).join(' ');
const tell = (keep, name, format) => keep.run('send', name, format, '--enter', '--now');

testOnBoth('a double click acts once', async (t, device) => {
  const keep = await install(t);
  for (const name of 'abcd') await keep.script(name, 'exec cat');
  const tab = await open(t, keep.link, device);
  /** Its second half comes when the first has changed the page. */
  const twice = async (locator, hasActed) => {
    const { x, y, width, height } = await locator.boundingBox();
    await tab.page.mouse.move(x + width / 2, y + height / 2);
    for (const clickCount of [1, 2]) {
      await tab.page.mouse.down({ clickCount });
      await tab.page.mouse.up({ clickCount });
      await hasActed();
    }
  };
  await tab.visit('a');
  await twice(tab.button('Close', tab.pane('a')), () => tab.says('Closed a.'));
  await keep.run('close', 'b');
  await tab.list();
  await twice(tab.button('Undo the close of b'), () => tab.says('b is back.'));
  await tab.list();
  await tell(keep, 'c', '\x07');
  await tell(keep, 'd', '\x07');
  await tab.group('Needs you').getByText('d', { exact: true }).waitFor();
  await twice(tab.group('Needs you').locator('.row').first(), () =>
    eventually(async () => assert.equal(await tab.page.title(), '(1) ptykeep')),
  );
  // An answer shows that all earlier calls have been sent.
  await tab.command('Undo the last close');
  await tab.says('a is back.');
  assert.equal(await openNames(keep), 'a b c d');
  assert.equal((await keep.run('events', '--type', 'closed', '--type', 'seen')).length, 3);
});

testOnBoth('undo goes by control’s order and its countdown by control’s clock', async (t, device) => {
  const keep = await install(t, 'undo_window = "29m"\nreap_grace = "1m"');
  const pids = {};
  for (const name of 'abcde') pids[name] = (await keep.script(name, 'exec cat')).pid;
  for (const name of 'cead') await keep.run('close', name);
  await keep.script('busy', 'for n in $(seq 200); do $PTYKEEP_BIN label . n=$n; done');
  await keep.run('wait', 'busy', '--exit');
  const prepare = (page) => page.clock.install({ time: Date.now() + 600_000 });
  const tab = await open(t, keep.link, { ...device, prepare });
  const left = tab.group('Closed').getByRole('timer').first();
  await left.getByText('29 min').waitFor();
  assert.deepEqual(await tab.group('Closed').locator('.name').allTextContents(), [...'daec']);
  await tab.page.clock.fastForward('02:00');
  await left.getByText('27 min').waitFor();
  for (const name of 'da') {
    await tab.command('Undo the last close');
    await tab.says(`${name} is back.`);
    assert.equal((await keep.run('show', name)).pid, pids[name]);
  }
});

testOnBoth('those that need the user come first, and what has been seen stays seen', async (t, device) => {
  const keep = await install(t, AGENT);
  await keep.run('new', 'shell', ...SHELL);
  await keep.run('new', 'lead', '--agent', 'stand-in', '--parent', 'shell');
  for (const name of 'abcd')
    await keep.run('new', name, '--agent', 'stand-in', '--parent', 'lead', '--workspace', `far-${name}`);
  const prepare = (page) =>
    page.addInitScript(() => {
      window.notified = [];
      document.hasFocus = () => false;
      window.Notification = class {
        static permission = 'granted';
        constructor(title, { body }) {
          window.notified.push(`${title} ${body}`);
        }
      };
    });
  const [tab, other] = [await open(t, keep.link, device), await open(t, keep.link, { prepare })];
  await eventually(async () =>
    assert.deepEqual(await other.page.locator('aside li li li .name').allTextContents(), [...'abcd']),
  );
  for (const name of 'abc') await tell(keep, name, String.raw`\033]9;call of ${name}\007`);
  await tell(keep, 'd', report('blocked', 'May I?'));
  await eventually(async () =>
    assert.deepEqual(await tab.group('Needs you').locator('.name').allTextContents(), [...'dabc']),
  );
  await eventually(async () => assert.equal(await other.page.title(), '(4) ptykeep'));
  await eventually(async () =>
    assert.ok((await other.page.evaluate(() => window.notified)).includes('d: blocked May I?')),
  );
  for (const name of 'abc') await tab.visit(name);
  await eventually(async () => assert.equal(await other.page.title(), '(1) ptykeep'));
  assert.equal((await keep.run('show', 'a')).attention, null);
  await keep.killServer();
  await other.says('server is away');
  await keep.startServer(keep.link.port);
  await tell(keep, 'd', report('working'));
  await eventually(async () =>
    assert.deepEqual([await other.page.title(), await tab.page.title()], ['ptykeep', 'ptykeep']),
  );
  assert.equal((await other.page.evaluate(() => window.notified)).length, 4);
});

testOnBoth('a session that does not run says what it is, and has the action that helps', async (t, device) => {
  const keep = await install(t, AGENT);
  await keep.script('build', 'echo run >> runs; cat runs; exit 3');
  await keep.run('new', 'agent', '--agent', 'stand-in');
  await tell(keep, 'agent', report('working') + report('done'));
  await keep.run('wait', 'agent', '--state', 'done');
  await keep.run('sleep', 'agent');
  await keep.run('new', 'shell', ...SHELL);
  await keep.crash();
  const tab = await open(t, keep.link, device);
  for (const [name, words, action, line] of [
    ['build', 'code 3: echo run >> runs; cat runs; exit 3', 'Run again', 'run'],
    ['agent', 'asleep', 'Wake', 'resumed'],
    ['shell', 'its host died', 'Restore', '$'],
  ]) {
    const { incarnation } = await keep.run('show', name);
    await tab.visit(name);
    await tab.pane(name).locator('footer').getByText(words).waitFor();
    assert.equal((await keep.run('show', name)).incarnation, incarnation);
    await tab.hit(tab.button(action, tab.pane(name)));
    await eventually(async () => assert.notEqual((await keep.run('show', name)).incarnation, incarnation));
    await tab.sees(name, line);
  }
});

testOnBoth('a shell, an agent and a command are started alike, and an error keeps the text', async (t, device) => {
  const keep = await install(t, AGENT);
  mkdirSync(join(keep.home, 'my project'));
  const tab = await open(t, keep.link, device);
  const dialog = tab.page.getByRole('dialog');
  const begin = () => tab.list().then(() => tab.hit(tab.button('New session')));
  await begin();
  await dialog.getByLabel('Command', { exact: true }).fill('pyhton app.py');
  await tab.press('Enter');
  await dialog
    .getByRole('alert')
    .getByText(/pyhton.*not found/)
    .waitFor();
  assert.deepEqual(
    [await dialog.getByLabel('Command', { exact: true }).inputValue(), await openNames(keep)],
    ['pyhton app.py', ''],
  );
  await dialog.getByLabel('Command', { exact: true }).fill('pwd; exec cat');
  await dialog.getByLabel('Directory').fill('~/absent');
  await tab.press('Enter');
  await dialog.getByRole('alert').getByText('absent').waitFor();
  await dialog.getByLabel('Directory').fill('~/my project');
  await dialog.getByLabel('Name', { exact: true }).fill('mine');
  await tab.press('Enter');
  await tab.sees('mine', join(keep.home, 'my project'));
  await begin();
  await tab.hit(dialog.getByLabel('stand-in'));
  await tab.hit(tab.button('Start'));
  await tab.sees('stand-in', 'ready');
  await begin();
  await tab.press('Enter');
  await tab.enter('sh', 'echo; echo $((6 * 7))');
  await tab.sees('sh', '42');
});

testOnBoth('any of 40 sessions in 12 workspaces is a few keys away', async (t, device) => {
  const keep = await install(t);
  const nameOf = (number) => `a-very-long-name-that-does-not-fit-into-any-row-of-the-list-${number}`;
  for (let number = 0; number < 40; number++) {
    await keep.script(
      nameOf(number),
      `echo token${number}x; seq 50; exec cat`,
      '--workspace',
      `w${number % 12}`,
      '--project',
      `project${number}p`,
    );
  }
  const tab = await open(t, keep.link, device);
  assert.equal(await tab.row(nameOf(39)).locator('.name').getAttribute('title'), nameOf(39));
  for (const [query, number] of [
    ['list-37', 37],
    ['project23p', 23],
    ['TOKEN11x', 11],
  ]) {
    await tab.list();
    await tab.hit(tab.page.getByRole('button', { name: 'Search or command' }));
    await tab.page.keyboard.type(query);
    await tab.page.getByRole('option', { selected: true }).getByText(nameOf(number), { exact: true }).waitFor();
    await tab.press('Enter');
    await tab.shows(nameOf(number), query.toLowerCase() === `token${number}x` ? query.toLowerCase() : '50');
  }
});

test('an imported session says who has it, and takes no keys', async (t) => {
  const keep = await install(t);
  const file = join(keep.home, 'saved.txt');
  writeFileSync(file, 'pane\twork\t0\t1\t:*\t0\ttitle\t:/\t1\tbash\t:\n');
  await keep.run('import', file, '--from', 'resurrect');
  const tab = await open(t, keep.link);
  await tab
    .pane('work')
    .getByText((await keep.run('show', 'work')).reason)
    .waitFor();
  await tab.enter('work', 'x');
  await tab.pane('work').getByText('was not sent').waitFor();
});

test('names, titles, notifications and output that are full of HTML stay text', async (t) => {
  const keep = await install(t, AGENT);
  const html = (place) => `<img src=x id=bad onerror=alert(1)><b>${place}</b>&amp`;
  await keep.run('new', html('name'), '--agent', 'stand-in', '--workspace', html('workspace'), '--size', '200x20');
  const tab = await open(t, keep.link);
  await tell(keep, html('name'), `\\033]2;${html('title')}\\007${html('output')}\\n\\033]9;${html('call')}\\007`);
  const shows = (within, place) => within.getByText(html(place)).first().waitFor();
  for (const place of ['name', 'title', 'output', 'call']) await shows(tab.pane(html('name')), place);
  for (const place of ['name', 'workspace', 'call']) await shows(tab.page.getByRole('complementary'), place);
  await tab.command('Show the events');
  for (const place of ['name', 'call']) await shows(tab.page.getByRole('dialog'), place);
  assert.equal(await tab.page.locator('#bad').count(), 0);
  await assert.rejects(
    tab.page.evaluate(() => (document.body.innerHTML = '<i>')).finally(() => tab.errors.splice(0)),
    /TrustedHTML/,
  );
});
