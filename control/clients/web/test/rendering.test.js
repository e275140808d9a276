import assert from 'node:assert/strict';
import { test } from 'node:test';
import { pretendGraphicsCard, testOnBoth, useBrowser } from './browser.js';
import { eventually, install, SHELL } from './installation.js';

const open = await useBrowser({ webgl: true });

/** Notes every WebGL context that the page makes, so that the tests need not take its word. */
const noteContexts = (page) =>
  page.addInitScript(() => {
    const { getContext } = HTMLCanvasElement.prototype;
    const made = new Set();
    window.contexts = () => [...made].filter((context) => !context.isContextLost());
    window.mostContexts = 0;
    HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
      const context = getContext.call(this, kind, ...rest);
      if (context && kind.startsWith('webgl')) made.add(context);
      window.mostContexts = Math.max(window.mostContexts, window.contexts().length);
      return context;
    };
  });

const withCard = (page) => pretendGraphicsCard(page).then(() => noteContexts(page));

/** The names of the panes that each renderer draws. */
const renderers = (tab) =>
  tab.page.evaluate(() => {
    const names = (elements) => elements.map((element) => element.closest('.pane')?.ariaLabel ?? 'leaked').sort();
    return {
      webgl: names(window.contexts().map(({ canvas }) => canvas)),
      dom: names([...document.querySelectorAll('.xterm-rows')]),
    };
  });

const areDrawn = (tab, webgl, dom) =>
  eventually(async () => assert.deepEqual(await renderers(tab), { webgl: [...webgl], dom: [...dom] }));

const loseContext = (tab, name) =>
  tab.page.evaluate((name) => {
    const context = window.contexts().find(({ canvas }) => canvas.closest('.pane').ariaLabel === name);
    context.getExtension('WEBGL_lose_context').loseContext();
  }, name);

test('of 10 terminals 8 visible ones have WebGL, and one that loses it stays on the DOM', async (t) => {
  const keep = await install(t);
  for (const name of '0123456789') await keep.script(name, `echo I-am-${name}; exec cat`, '--size', '30x6');
  await keep.script('x', 'exec cat', '--workspace', 'other', '--size', '30x6');
  const tab = await open(t, keep.link, { prepare: withCard, viewport: { width: 1920, height: 1200 } });
  await areDrawn(tab, '01234567', '89');
  for (const name of '0123456789') await tab.sees(name, `I-am-${name}`);

  await loseContext(tab, '2');
  await areDrawn(tab, '01345678', '29');
  await tab.pane('2').locator('.xterm-rows').getByText('I-am-2').waitFor();

  await tab.hit(tab.button('Zoom in', tab.pane('9')));
  await areDrawn(tab, '9', '012345678');
  await tab.hit(tab.button('other'));
  await areDrawn(tab, 'x', '');
  for (const name of '456789') await keep.run('close', name);
  await tab.group('Closed').getByRole('button').nth(5).waitFor();
  await tab.hit(tab.button('default'));
  await areDrawn(tab, '013', '2');
  assert.equal(await tab.page.evaluate(() => window.mostContexts), 8);
});

testOnBoth('WebGL in software is not used', async (t, device) => {
  const keep = await install(t);
  await keep.script('0', 'echo ready; exec cat');
  const tab = await open(t, keep.link, { ...device, prepare: noteContexts });
  await tab.visit('0');
  await tab.shows('0', 'ready');
  // It had one in order to ask.
  assert.equal(await tab.page.evaluate(() => window.mostContexts), 1);
  await areDrawn(tab, '', '0');
});

test('nothing but a real resize changes rows or columns', async (t) => {
  const keep = await install(t);
  // A trap runs at once during `wait`, and not during `read`.
  await keep.script(
    'work',
    'trap "echo WINCH" WINCH; stty -echo; echo ready; while read -r line; do printf "$line\\n"; done </dev/tty & until wait; do :; done',
  );
  await keep.run('new', 'stashed', '--workspace', 'other', ...SHELL);
  const tab = await open(t, keep.link, { prepare: withCard, viewport: { width: 1001, height: 603 } });
  await tab.sees('work', 'ready');
  await tab.enter('work', 'go');
  await tab.sees('work', 'WINCH');
  await tab.sees('work', 'go');
  const geometry = async () => [await tab.size('work'), await tab.pane('work').locator('.screen').boundingBox()];
  const before = await geometry();
  const { offset } = await keep.run('show', 'work');
  const long = 'long 長い '.repeat(25);
  const status = tab.page.getByRole('contentinfo');
  const steps = {
    title: async () => {
      await keep.run('send', 'work', `\\e]2;${long}\\a`, '--enter');
      await tab.pane('work').locator('.title').getByText(long).waitFor();
    },
    attention: async () => {
      await keep.run('send', 'work', `\\e]9;${long}\\a`, '--enter');
      await tab.pane('work').locator('footer').getByText(long).waitFor();
    },
    closed: async () => {
      await keep.run('close', 'stashed');
      await tab.group('Closed').waitFor();
    },
    renderer: async () => {
      await loseContext(tab, 'work');
      await areDrawn(tab, [], ['work']);
    },
    absence: async () => {
      await keep.run('control', 'stop');
      await status.getByText('Control is stopped').waitFor();
    },
    help: async () => {
      await tab.command('Help with keys');
      await tab.page.getByRole('dialog').waitFor();
    },
  };
  for (const [name, step] of Object.entries(steps)) {
    await step();
    assert.deepEqual(await geometry(), before, name);
  }
  // The program is the witness that no size came and went in between.
  await keep.run('send', 'work', 'over-%s', '--enter');
  await keep.run('wait', 'work', '--regex', '(?m)^over-\\r?$', '--since', String(offset));
  assert.equal((await tab.lines('work')).filter((line) => line.includes('WINCH')).length, 1);

  const drawn = await tab.pane('work').locator('.xterm-screen').boundingBox();
  assert.ok(drawn.width <= before[1].width && drawn.height <= before[1].height && drawn.height > before[1].height - 20);
  await tab.page.setViewportSize({ width: 1081, height: 603 });
  await eventually(async () => assert.equal((await keep.run('show', 'work')).cols, before[0].cols + 10));
});

test('when nothing happens, nothing is written to the DOM and only pings are sent', async (t) => {
  const keep = await install(t);
  // Each asks for a cursor that blinks.
  for (const name of ['webgl', 'dom']) await keep.script(name, 'printf "\\e[1 q\\e]2;title\\a\\aready\\n"; exec cat');
  await keep.script('over', 'exit 1');
  await keep.run('workspace', 'resize', 'default', '120x10');
  await keep.script('stashed', 'exec cat');
  let frames = 0;
  const count = ({ payload }) => (frames += Number(!/^{"type":"p[io]ng"}$/.test(payload)));
  const prepare = async (page) => {
    page.on('websocket', (socket) => socket.on('framesent', count).on('framereceived', count));
    await page.clock.install();
    await withCard(page);
  };
  const tab = await open(t, keep.link, { prepare });
  await areDrawn(tab, ['dom', 'over', 'webgl'], []);
  await loseContext(tab, 'dom');
  await areDrawn(tab, ['over', 'webgl'], ['dom']);
  await tab.enter('dom', 'typed');
  await tab.sees('dom', 'typed');
  await tab.page.evaluate(() => {
    window.writes = [];
    const describe = ({ type, target, attributeName }) =>
      `${attributeName ?? type} in ${target.parentElement?.outerHTML.slice(0, 200)}`;
    const everything = { subtree: true, childList: true, attributes: true, characterData: true };
    new MutationObserver((records) => window.writes.push(...records.map(describe))).observe(document, everything);
  });
  const counts = async () => ({ frames, writes: await tab.page.evaluate(() => window.writes) });
  // Longer than the server waits after activity. It is the absence of anything that is tested, so only time can tell.
  const quiet = await eventually(async () => {
    const before = await counts();
    await tab.page.waitForTimeout(2500);
    assert.deepEqual(await counts(), before);
    return before;
  });
  await tab.page.clock.fastForward('03:00:00');
  await tab.page.waitForTimeout(2500);
  assert.deepEqual(await counts(), quiet);

  // A listing that says nothing new writes nothing either.
  await tab.page.evaluate(() => dispatchEvent(new Event('focus')));
  await eventually(() => assert.equal(frames, quiet.frames + 2));
  await tab.page.evaluate(() => new Promise(requestAnimationFrame));
  assert.deepEqual((await counts()).writes, quiet.writes);

  await keep.run('send', 'dom', 'more');
  await eventually(async () => assert.ok((await counts()).writes.length > quiet.writes.length));
});
