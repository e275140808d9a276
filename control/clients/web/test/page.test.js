import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { useBrowser } from './browser.js';
import { eventually, install, SHELL } from './installation.js';

const open = await useBrowser();

const AGENT = `
[agents.stand-in]
start = ["sh", "-c", "echo ready; while read -r line; do printf \\"$line\\"; done", "{conversation}"]
resume = ["cat", "{conversation}"]
`;

test('close counts down to control’s deadline, and undo brings the same process back to its place', async (t) => {
  const keep = await install(t, 'undo_window = "9m"\nreap_grace = "1m"');
  const { pid } = await keep.run('new', 'one', '--app', 'ide', ...SHELL);
  for (const name of ['two', 'killed']) await keep.script(name, 'exec cat');
  await keep.run('kill', 'killed');
  const tab = await open(t, keep.link);
  await tab.enter('one', 'kept=$((6*7)); echo set');
  await tab.sees('one', 'set');
  const place = await tab.pane('one').boundingBox();

  await tab.pane('one').getByRole('button', { name: 'Close' }).click();
  await tab.pane('one').waitFor({ state: 'detached' });
  const left = async () =>
    (await tab.group('Closed').getByRole('timer').textContent())
      .split(':')
      .reduce((sum, part) => sum * 60 + Number(part), 0);
  const first = await left();
  assert.ok(first > 570 && first <= 600, `${first} s`);
  await eventually(async () => assert.ok((await left()) < first));
  await tab.page.reload();
  assert.ok((await left()) < first);

  await tab.group('Closed').getByRole('button', { name: 'Undo' }).click();
  await tab.typesIn('one');
  await tab.page.keyboard.type('echo $kept\n');
  await tab.sees('one', '42');
  assert.deepEqual(await tab.pane('one').boundingBox(), place);
  const session = await keep.run('show', 'one');
  assert.deepEqual([session.pid, session.reap_in_ms, session.views.map(({ app }) => app)], [pid, null, ['ide']]);
  assert.equal(await tab.group('Closed').count(), 0);
});

test('an imported session says who has it, takes no keys, and is only forgotten by a close', async (t) => {
  const keep = await install(t);
  const file = join(keep.home, 'saved.txt');
  writeFileSync(file, 'pane\twork\t0\t1\t:*\t0\ttitle\t:/\t1\tbash\t:\n');
  await keep.run('import', file, '--from', 'resurrect');
  const tab = await open(t, keep.link);
  await tab.pane('work').getByText('unverifiable', { exact: true }).waitFor();
  await tab
    .pane('work')
    .getByText((await keep.run('show', 'work')).reason)
    .waitFor();
  await tab.enter('work', 'x');
  await tab.pane('work').getByText('was not sent').waitFor();
  await tab.pane('work').getByRole('button', { name: 'Close' }).click();
  await tab.group('Closed').getByText('deleted in').click();
  await tab.typesIn('work');
});

test('a closed session goes when its time is up', async (t) => {
  const keep = await install(t, 'undo_window = "1s"\nreap_grace = "500ms"');
  await keep.script('work', 'echo ready; exec cat');
  const tab = await open(t, keep.link);
  await tab.sees('work', 'ready');
  await tab.pane('work').getByRole('button', { name: 'Close' }).click();
  await tab.page.getByRole('region', { name: 'Events' }).getByText('killed').waitFor();
  assert.equal(await tab.group('Closed').count(), 0);
  await tab.press('u');
  await tab.page.getByText('There is nothing to undo').waitFor();
});

test('names, titles, notifications and output that are full of HTML stay text', async (t) => {
  const keep = await install(t, AGENT);
  const html = (place) => `<img src=x id=bad onerror=alert(1)><b>${place}</b>&amp`;
  await keep.run('new', html('name'), '--agent', 'stand-in', '--workspace', html('workspace'), '--size', '200x20');
  const tab = await open(t, keep.link);
  await tab.sees(html('name'), 'ready');
  const say = (line) => keep.run('send', html('name'), line, '--enter');
  await say(`\\033]2;${html('title')}\\007${html('output')}\\n`);
  await tab.sees(html('name'), html('output'));
  const shows = (within, place) => within.getByText(html(place), { exact: true }).first().waitFor();
  await shows(tab.pane(html('name')), 'title');
  await shows(tab.pane(html('name')), 'output');
  await shows(tab.group('Agents'), 'title');
  await say(`\\033]9;${html('call')}\\007`);
  for (const within of [
    tab.pane(html('name')),
    tab.group('Agents'),
    tab.page.getByRole('region', { name: 'Events' }),
  ]) {
    for (const place of ['name', 'call']) await shows(within, place);
  }
  await shows(tab.page.getByRole('navigation'), 'workspace');
  assert.equal(await tab.page.locator('#bad').count(), 0);
  await assert.rejects(
    tab.page.evaluate(() => (document.body.innerHTML = '<i>')).finally(() => tab.errors.splice(0)),
    /TrustedHTML/,
  );
});

test('output cannot write the clipboard, and only a Ctrl+click on a web address opens it', async (t) => {
  const keep = await install(t);
  const link = (address, text) => String.raw`\e]8;;${address}\a${text}\e]8;;\a\n`;
  const address = `${keep.link.origin}/icon.svg`;
  await keep.script(
    'work',
    String.raw`read; printf '\e]52;c;YmFk\a${link('javascript:alert(1)', 'script')}${link(address, 'website')}'; exec cat`,
  );
  const tab = await open(t, keep.link);
  await tab.page.context().grantPermissions(['clipboard-read', 'clipboard-write']);
  await tab.page.evaluate(() => navigator.clipboard.writeText('mine'));
  await tab.enter('work', '');
  await tab.sees('work', 'website');
  assert.equal(await tab.page.evaluate(() => navigator.clipboard.readText()), 'mine');

  await tab.page.evaluate(() => (window.open = (...args) => void (window.opened = [...(window.opened ?? []), args])));
  const text = (words) => tab.pane('work').locator('.xterm-rows').getByText(words);
  await text('script').click({ force: true, modifiers: ['Control'] });
  await text('website').click({ force: true });
  await tab.pane('work').getByTitle(address).waitFor();
  await text('website').click({ force: true, modifiers: ['Control'] });
  assert.deepEqual(await tab.page.evaluate(() => window.opened), [[address, '_blank', 'noopener,noreferrer']]);

  await tab.inTerminal('work', (terminal) => terminal.selectAll());
  await tab.press('Control+Shift+C');
  await eventually(async () =>
    assert.match(await tab.page.evaluate(() => navigator.clipboard.readText()), /script\nwebsite/),
  );
});

test('agents are a tree, and a call for attention lasts until somebody goes there', async (t) => {
  const keep = await install(t, AGENT);
  await keep.run('workspace', 'resize', 'far', '40x10');
  await keep.run('new', 'shell', ...SHELL);
  await keep.run('new', 'unrelated', '--workspace', 'far', ...SHELL);
  await keep.run('new', 'lead', '--agent', 'stand-in', '--parent', 'shell');
  await keep.run('new', 'worker', '--agent', 'stand-in', '--parent', 'lead', '--workspace', 'far');
  const [tab, other] = [await open(t, keep.link), await open(t, keep.link)];
  const names = (selector) => tab.group('Agents').locator(`${selector} .name`).allTextContents();
  await eventually(async () => assert.deepEqual(await names('li'), ['shell', 'lead', 'worker']));
  assert.deepEqual(await names('li li li'), ['worker']);

  await keep.run('send', 'worker', '\\033]777;notify;Question;May I?\\007\\007', '--enter');
  await tab
    .group('Agents')
    .getByRole('button', { name: /wants attention worker.*Question: May I\?/ })
    .waitFor();
  await eventually(async () => assert.equal(await other.page.title(), '(1) ptykeep'));
  await tab.press('a');
  await tab.typesIn('worker');
  await eventually(async () => assert.equal(await other.page.title(), 'ptykeep'));

  await keep.run('reparent', 'worker', '--root');
  await eventually(async () => assert.deepEqual(await names('li li'), ['lead']));
  await keep.run('send', 'lead', '\x04');
  await tab.group('Agents').getByText('exited: code').waitFor();
});

test('a dialog that is opened just after another was left stays open', async (t) => {
  const tab = await open(t, (await install(t)).link);
  await tab.page.getByText('No terminals here yet').waitFor();
  await tab.press('?');
  await tab.page.getByRole('dialog').waitFor();
  const title = await tab.page.evaluate(async () => {
    const first = document.querySelector('dialog');
    const closed = new Promise((done) => first.addEventListener('close', done));
    first.requestClose();
    await Promise.resolve();
    document.activeElement.dispatchEvent(new KeyboardEvent('keydown', { key: 'n', bubbles: true }));
    await closed;
    await new Promise((done) => setTimeout(done));
    return document.querySelector('dialog[open]')?.ariaLabel;
  });
  assert.match(String(title), /^New/);
});

test('it works by keyboard alone, from an empty installation on', async (t) => {
  const keep = await install(t);
  const tab = await open(t, keep.link);
  const { keyboard } = tab.page;
  await tab.page.getByText('No terminals here yet').waitFor();
  await tab.press('?');
  await tab.page.getByRole('dialog').getByText('Undo the last close').waitFor();
  await tab.press('Escape');
  await tab.page.getByRole('dialog').waitFor({ state: 'detached' });

  const start = async (...fields) => {
    await tab.press('n');
    await tab.page.getByRole('dialog').waitFor();
    for (const field of fields) await keyboard.type(field).then(() => tab.press('Tab'));
    await tab.press('Enter');
  };
  await start('left', 'cat -v', '/no/such/folder');
  await tab.page.getByRole('dialog').getByRole('alert').getByText('/no/such/folder').waitFor();
  await tab.press('Shift+Tab', 'Backspace', 'Enter');
  await tab.typesIn('left');
  // All of these are the dashboard's keys too.
  await keyboard.type('xnz?[\t');
  await tab.press('Escape', 'ArrowRight', 'Enter');
  await eventually(async () => assert.match((await tab.lines('left'))[1], /^xnz\?\[ +\^\[\^\[\[C$/));

  await tab.press('Control+\\');
  await start('right');
  await tab.typesIn('right');
  await keyboard.type('echo; echo $TERM $PWD\n');
  await tab.sees('right', `xterm-256color ${keep.home}`);
  await keep.script('elsewhere', 'exec cat', '--workspace', 'another');
  await tab.page.getByRole('navigation').getByText('another').waitFor();
  await tab.typesIn('right');

  const focused = () => tab.page.evaluate(() => document.activeElement.ariaLabel);
  await tab.press('Control+\\', 'ArrowLeft');
  assert.equal(await focused(), 'left');
  assert.notEqual(await tab.pane('left').evaluate((pane) => getComputedStyle(pane, '::before').boxShadow), 'none');
  await tab.press('Tab');
  assert.equal(await focused(), 'right');
  await tab.press('x');
  await tab.group('Closed').waitFor();
  await tab.press('u');
  await tab.typesIn('right');

  // When a pane goes away under somebody's typing, the rest of the line is no commands.
  await keep.run('close', 'right');
  await tab.group('Closed').waitFor();
  await keyboard.type('run\n');
  await tab.press('ArrowDown');
  assert.equal(await focused(), 'left');
  assert.equal((await keep.run('ls')).length, 2);
});

test('of a terminal that is too high for its pane, the last line is in view', async (t) => {
  const keep = await install(t);
  await keep.script('work', 'echo first; read; seq 150; echo last; exec cat', '--size', '80x200');
  const tab = await open(t, keep.link);
  const isInView = (text) =>
    eventually(async () => {
      const screen = tab.pane('work').locator('.screen');
      const [line, room] = [await screen.getByText(text).boundingBox(), await screen.boundingBox()];
      assert.ok(line.y >= room.y && line.y + line.height <= room.y + room.height);
    });
  await isInView('first');
  await keep.run('keys', 'work', 'Enter');
  await isInView('last');
});
