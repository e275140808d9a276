// Keys, clicks and taps go where their user means them to.

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { PHONE, useBrowser } from './browser.js';
import { AGENT, eventually, install, report, SHELL } from './installation.js';
import { logIn } from './socket.js';

const open = await useBrowser();

const sizeOf = async (keep, name) => keep.run('show', name).then(({ cols, rows }) => ({ cols, rows }));

/** Its second half comes when the first has changed the page. */
async function clickTwice({ page }, locator, hasActed, { right = 0.5 } = {}) {
  const { x, y, width, height } = await locator.boundingBox();
  await page.mouse.move(x + width * right, y + height / 2);
  for (const clickCount of [1, 2]) {
    await page.mouse.down({ clickCount });
    await page.mouse.up({ clickCount });
    await hasActed();
  }
}

test('a find bar that was left open takes no keys from its session', async (t) => {
  const keep = await install(t);
  for (const name of 'ab') await keep.script(name, 'seq -f "line %g" 9; exec cat');
  const tab = await open(t, keep.link);
  await tab.sees('b', 'line 9');
  await tab.button('Find', tab.pane('b')).click();
  await tab.page.getByRole('search').getByRole('textbox').fill('line');
  await tab.button('Earlier match').click({ clickCount: 3 });
  await tab.says('6 of 9');
  await tab.visit('a');
  await tab.visit('b');
  await tab.page.keyboard.type('for-b\n');
  await tab.sees('b', 'for-b');
});

test('the second half of a double click selects and zooms nothing', async (t) => {
  const keep = await install(t);
  for (const name of 'abcd') await keep.script(name, 'echo ready; exec cat');
  const tab = await open(t, keep.link);
  await tab.sees('d', 'ready');
  await tab.press('Control+\\');
  const entry = tab.page.getByRole('option').nth(3);
  await clickTwice(tab, entry, () => tab.page.getByRole('dialog').waitFor({ state: 'detached' }), { right: 0.1 });
  await tab.page.keyboard.type('for-d\n');
  await tab.sees('d', 'for-d');

  for (const name of 'cd') await keep.run('close', name);
  await tab.pane('d').waitFor({ state: 'detached' });
  await clickTwice(tab, tab.button('Close', tab.pane('a')), () => tab.pane('a').waitFor({ state: 'detached' }));
  assert.equal(await tab.page.locator('.zoomed').count(), 0);
});

test('a double tap on a row presses no key in its session', async (t) => {
  const keep = await install(t);
  for (let number = 1; number <= 10; number++) await keep.script(`s${number}`, 'stty raw -echo; exec cat -v');
  const tab = await open(t, keep.link, PHONE);
  await tab.visit('s1');
  const key = await tab.button('Enter').boundingBox();
  await tab.list();
  await tab.page.mouse.move(key.x + key.width / 2, key.y + key.height / 2);
  for (const clickCount of [1, 2]) {
    await tab.page.mouse.down({ clickCount });
    await tab.page.mouse.up({ clickCount });
    await tab.button('Enter').waitFor();
  }
  await tab.button('Up').click({ clickCount: 2 });
  await tab.sees(await tab.page.locator('.pane').getAttribute('aria-label'), '^[[A^[[A');
});

test('the arrows move in the side bar, and reach no terminal', async (t) => {
  const keep = await install(t);
  for (const name of 'ab') await keep.script(name, 'stty raw -echo; exec cat -v');
  const tab = await open(t, keep.link);
  await tab.command('Go to the side bar');
  await tab.row('a').and(tab.page.locator(':focus')).waitFor();
  await tab.press('ArrowDown', 'ArrowUp', 'Escape', 'x');
  await tab.sees('a', 'x');
  await tab.command('Type Ctrl-\\ in a');
  await tab.sees('a', 'x^\\');
});

test('input that was sent in ignorance of a loss is dropped', async (t) => {
  const keep = await install(t);
  const script = `stty raw -echo; echo ready; until [ -e go ]; do sleep 0.05; done; stdbuf -o0 tr -d x`;
  const { id } = await keep.script('work', script);
  await keep.run('wait', 'work', '--text', 'ready');
  const socket = await logIn(keep);
  t.after(() => socket.terminate());
  const news = [];
  socket.on('message', (message, isOutput) => isOutput || news.push(JSON.parse(message).news));
  const send = (message) => socket.send(JSON.stringify({ pane: 1, ...message }));
  const type = (data, losses) =>
    send({ type: 'order', order: { type: 'input', data, binary: false, typed: true, losses } });
  send({ type: 'watch', session: id });
  for (let piece = 0; piece < 40; piece++) type('x'.repeat(512 << 10), 0);
  await eventually(() => assert.ok(news.some((it) => it?.type === 'loss')));
  await keep.script('starter', 'touch go');
  await eventually(() => assert.ok(news.some((it) => it?.count === 40)));
  type('tail', 0);
  type('anew', 1);
  await keep.run('wait', 'work', '--text', 'anew');
  assert.doesNotMatch((await keep.run('read', 'work')).text, /tail/);
});

test('a pane that has lost the driver does not get it back without a key', async (t) => {
  const keep = await install(t);
  await keep.run('new', 'work', ...SHELL);
  const [wide, narrow] = [
    await open(t, keep.link),
    await open(t, keep.link, { viewport: { width: 900, height: 600 } }),
  ];
  for (const tab of [wide, narrow]) {
    await tab.enter('work', 'true');
    await tab.pane('work').getByText('driving').waitFor();
  }
  await wide.pane('work').getByText('watching').waitFor();
  await narrow.page.close();
  // This is refused while any client drives.
  await eventually(() => keep.run('resize', 'work', '70x20'));
  await wide.pane('work').getByText('watching 70×20').waitFor();
  await wide.command('Fit work to its pane');
  await wide.pane('work').getByText('driving').waitFor();
  await eventually(async () => assert.ok((await sizeOf(keep, 'work')).cols > 100));
});

test('output from before a pane began to drive does not take the driver from it', async (t) => {
  const keep = await install(t);
  const { id } = await keep.script('work', 'while :; do echo busy; done');
  const socket = await logIn(keep);
  t.after(() => socket.terminate());
  const send = (message) => socket.send(JSON.stringify({ pane: 1, ...message }));
  const order = (order) => send({ type: 'order', order });
  const states = [];
  socket.on('message', (message, isOutput) => {
    if (isOutput) order({ type: 'parsed', length: message.length });
    else if (JSON.parse(message).news?.type === 'state') states.push(JSON.parse(message).news);
  });
  send({ type: 'watch', session: id });
  for (const cols of [91, 92, 93]) {
    order({ type: 'fit', size: { cols, rows: 20 } });
    order({ type: 'drive' });
    await eventually(() => assert.ok(states.some((it) => it.driving)));
    order({ type: 'fit', size: { cols, rows: 21 } });
    await eventually(() => assert.deepEqual(states.at(-1).size, { cols, rows: 21 }));
    assert.ok(states.slice(states.findIndex((it) => it.driving)).every((it) => it.driving));
    order({ type: 'release' });
    await eventually(() => assert.ok(!states.at(-1).driving));
    states.length = 0;
  }
});

test('a pane shows its rows after a find and a change of the grid, and the wheel does not hide them', async (t) => {
  const keep = await install(t);
  await keep.run('new', 'work', ...SHELL);
  const tab = await open(t, keep.link);
  await tab.enter('work', 'seq -f "line %g" 300');
  await tab.sees('work', 'line 300');
  await tab.press('Control+Shift+F');
  await tab.page.getByRole('search').getByRole('textbox').fill('line 12');
  await tab.press('Enter', 'Escape');
  for (const name of 'abc') await keep.script(name, 'seq 3; exec cat', '--size', '80x50');
  await tab.sees('c', '3');
  await eventually(async () => assert.ok((await tab.linesInView('work')).length > 20));

  await tab.scroll('c', 0, 500);
  await tab.page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
  await tab.shows('c', '1');
});

test('a session that is found by its text shows that text', async (t) => {
  const keep = await install(t);
  await keep.script('near', 'exec cat');
  await keep.script('far', 'seq -f "line %g." 300; exec cat', '--workspace', 'other');
  await keep.run('wait', 'far', '--text', 'line 300');
  const tab = await open(t, keep.link);
  await tab.command('line 12.');
  await tab.shows('far', 'line 12.');
  await tab.command('Rename far');
  await tab.page.keyboard.type('found\n');
  await tab.typesIn('found');
});

test('a call that came in front of the user is cleared when they move on', async (t) => {
  const keep = await install(t, AGENT);
  await keep.run('new', 'bot', '--agent', 'stand-in');
  await keep.script('other', 'exec cat');
  const tab = await open(t, keep.link);
  await tab.visit('bot');
  await keep.run('send', 'bot', '\x07', '--enter', '--now');
  await tab.group('Needs you').waitFor();
  await tab.visit('other');
  await tab.group('Needs you').waitFor({ state: 'detached' });
});

test('a phone types an answer into a dialog', async (t) => {
  const keep = await install(t);
  await keep.script('bot', `printf '${report('blocked', 'which?')}'; read -rsn1 key; echo "chose $key"; exec cat`);
  const tab = await open(t, keep.link, PHONE);
  await tab.visit('bot');
  await tab.hit(tab.button('abc: type without Enter'));
  await tab.page.getByLabel('Message').fill('2');
  await tab.hit(tab.button('Type'));
  await tab.sees('bot', 'chose 2');
});

test('a phone learns what has become of a line, after it has gone back to the list', async (t) => {
  const keep = await install(t);
  await keep.script('work', 'stty -echo; echo ready; exec cat');
  const tab = await open(t, keep.link, PHONE);
  await tab.visit('work');
  await tab.sees('work', 'ready');
  const { control } = await keep.daemons();
  await tab.page.getByLabel('Message').fill('once');
  keep.signal(control, 'SIGSTOP');
  await tab.press('Enter');
  await tab.visit('work');
  assert.ok(await tab.button('Send').isDisabled());
  keep.signal(control, 'SIGCONT');
  await tab.sees('work', 'once');
  await eventually(async () => assert.equal(await tab.page.getByLabel('Message').inputValue(), ''));
});
