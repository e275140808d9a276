// What is typed goes to the terminal, every cell can be read, and looking changes nothing.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PHONE, testOnBoth, useBrowser } from './browser.js';
import { AGENT, eventually, install, report, SHELL } from './installation.js';

const open = await useBrowser();

const sizeOf = (keep, name) => keep.run('show', name).then(({ cols, rows }) => `${cols}x${rows}`);

testOnBoth('what is typed after a reload or any click goes to the terminal', async (t, device) => {
  const keep = await install(t);
  for (const name of ['other', 'work']) await keep.script(name, 'stty -echo; echo ready; exec cat');
  const tab = await open(t, keep.link, device);
  await tab.visit('work');
  const pane = tab.pane('work');
  const steps = [
    () => tab.page.reload().then(() => tab.sees('work', 'ready')),
    () => tab.hit(pane.locator('.name')),
    () => tab.hit(pane.locator('footer')),
    () => tab.hit(pane.locator('.screen')),
    () => tab.page.evaluate(() => document.activeElement.blur()),
    ...(tab.isPhone
      ? []
      : [() => tab.hit(tab.button('Zoom in', pane)), () => tab.hit(tab.page.getByRole('heading', { level: 1 }))]),
  ];
  for (const [index, step] of steps.entries()) {
    await step();
    await tab.page.keyboard.type(`cat x.txt ${index} nurR\n`);
    await tab.sees('work', `cat x.txt ${index} nurR`);
  }
  assert.deepEqual(
    (await keep.run('ls', '--all')).map(({ name, closed }) => [name, closed]),
    [
      ['other', false],
      ['work', false],
    ],
  );
  if (tab.isPhone) assert.equal(await sizeOf(keep, 'work'), '80x24');

  // The rest of a line does not go to a neighbour.
  await keep.run('close', 'work');
  await pane.waitFor({ state: 'detached' });
  await tab.page.keyboard.type('rest\n');
  await tab.says('No terminal is selected');
  assert.equal((await keep.run('read', 'other')).text, 'ready');
});

test('after a zoom out a pane shows its last rows, and a long question wraps', async (t) => {
  const keep = await install(t);
  for (const name of ['work', 'b', 'c', 'd']) await keep.run('new', name, ...SHELL);
  const tab = await open(t, keep.link);
  await tab.command('Zoom in');
  await tab.page.keyboard.type('seq 100\n');
  await tab.shows('work', '100');
  await tab.command('Zoom out');
  await eventually(async () => assert.ok((await tab.size('work')).cols < 90));
  await tab.shows('work', '100');
  await tab.command('Zoom in');
  await eventually(async () => assert.ok((await tab.size('work')).cols > 100));
  await tab.page.keyboard.type(`printf '%086d end?' 0; read\n`);
  await tab.sees('work', `${'0'.repeat(86)} end?`);
  await tab.command('Zoom out');
  await eventually(async () => {
    assert.ok((await tab.size('work')).cols < 90);
    assert.match((await tab.linesInView('work')).slice(-2).join(''), /^0{86} end\?$/);
  });
});

testOnBoth('among ten sessions the font is readable, and every cell can be reached', async (t, device) => {
  const keep = await install(t);
  const page = (cols) => `seq -f 'old %g' 40; seq -f '%-${cols - 1}g|' 22; exec cat`;
  for (const name of '012345678') await keep.script(name, page(80));
  await keep.script('9', page(200), '--size', '200x24');
  const tab = await open(t, keep.link, device);
  for (const [name, cols] of [
    ['0', 80],
    ['9', 200],
  ]) {
    await tab.visit(name);
    const line = (number) => `${String(number).padEnd(cols - 1)}|`;
    await tab.shows(name, line(22));
    assert.ok((await tab.inTerminal(name, (terminal) => terminal.options.fontSize)) >= 10);
    const beyond = () =>
      tab
        .pane(name)
        .locator('.screen')
        .evaluate(
          (screen) =>
            screen.querySelector('.xterm-screen').getBoundingClientRect().right - screen.getBoundingClientRect().right,
        );
    if (cols === 80 && !tab.isPhone) assert.ok((await beyond()) <= 0);
    await eventually(async () => (await tab.scroll(name, 150, 0), assert.ok((await beyond()) <= 1)));
    for (const wanted of [line(1), 'old 1']) {
      await eventually(async () => {
        if (!(await tab.linesInView(name)).includes(wanted)) await tab.scroll(name, 0, -100);
        assert.ok((await tab.linesInView(name)).includes(wanted), wanted);
      });
    }
    assert.equal(await sizeOf(keep, name), `${cols}x24`);
  }
});

testOnBoth('scrolling over a pager that is watched takes nothing over', async (t, device) => {
  const keep = await install(t);
  await keep.script('pager', 'seq 500 | less', '--size', '100x60');
  const tab = await open(t, keep.link, device);
  await tab.visit('pager');
  await tab.sees('pager', '59');
  const { offset } = await keep.run('show', 'pager');
  for (const down of [100, 100, -200, -200]) await tab.scroll('pager', 0, down);
  await tab.shows('pager', '1');
  // This would be refused if the pane drove.
  await keep.run('resize', 'pager', '100x60');
  assert.deepEqual([await sizeOf(keep, 'pager'), (await keep.run('show', 'pager')).offset], ['100x60', offset]);
});

test('on a phone, keys answer a dialog and a message never does, and nothing is resized', async (t) => {
  const keep = await install(t, AGENT);
  await keep.run('new', 'agent', '--agent', 'stand-in', '--size', '120x30');
  await keep.run('send', 'agent', `${report('blocked', 'May I run make?')}`, '--enter', '--now');
  const tab = await open(t, keep.link, PHONE);
  await tab.hit(tab.group('Needs you').getByText('May I run make?'));
  await tab.pane('agent').locator('footer').getByText('May I run make?').waitFor();
  assert.deepEqual(
    [await tab.page.locator('aside').count(), await tab.page.evaluate(() => document.documentElement.scrollWidth)],
    [0, 390],
  );
  const message = tab.page.getByRole('textbox', { name: 'Message' });
  await message.fill('carry on');
  await tab.hit(tab.button('Send'));
  await tab.says('is blocked');
  assert.equal(await message.inputValue(), 'carry on');
  for (const key of ['Down', 'Down', 'Up', 'Tab', 'Esc', 'Enter']) await tab.hit(tab.button(key));
  await eventually(async () => assert.match((await keep.run('read', 'agent')).text, /\^\[\[B\^\[\[B\^\[\[A\s+\^\[$/m));
  assert.doesNotMatch((await keep.run('read', 'agent')).text, /carry on/);
  await keep.run('send', 'agent', report('idle'), '--enter', '--now');
  await tab.pane('agent').locator('footer').getByText('idle').waitFor();
  await tab.hit(tab.button('Send'));
  await eventually(async () => assert.match((await keep.run('read', 'agent')).text, /carry on/));
  await eventually(async () => assert.equal(await message.inputValue(), ''));
  await message.fill('x'.repeat(300_000));
  await tab.hit(tab.button('Send'));
  await tab.says('That is too long');
  assert.equal(await sizeOf(keep, 'agent'), '120x30');
  await tab.page.goBack();
  await tab.row('agent').waitFor();
});

test('the scrollback can be searched, and the clipboard pasted', async (t) => {
  const keep = await install(t);
  await keep.script('work', 'echo needle one; seq 200; echo needle two; seq 200; exec cat');
  const tab = await open(t, keep.link, { permissions: ['clipboard-read', 'clipboard-write'] });
  await tab.shows('work', '200');
  await tab.press('Control+Shift+F');
  await tab.page.getByRole('search').getByRole('textbox').pressSequentially('needle');
  await tab.shows('work', 'needle two');
  await tab.press('Enter');
  await tab.shows('work', 'needle one');
  await tab.says('1 of 2');
  await tab.press('Escape');
  await tab.typesIn('work');
  await tab.page.evaluate(() => navigator.clipboard.writeText('pasted words'));
  await tab.press('Control+Shift+V');
  await tab.shows('work', 'pasted words');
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
