import assert from 'node:assert/strict';
import { test } from 'node:test';
import { useBrowser } from './browser.js';
import { eventually, install, SHELL } from './installation.js';
import { logIn } from './socket.js';

const open = await useBrowser();

const sizeOf = async (keep, name) => keep.run('show', name).then(({ cols, rows }) => ({ cols, rows }));

test('looking changes no size, and the tab that typed last has its own', async (t) => {
  const keep = await install(t);
  // It asks for reports of the focus and the mouse, which are not typing.
  await keep.script(
    'work',
    String.raw`printf '\e[?1004h\e[?1003h\e[?1006hready\n'; stty -echo; cat >/dev/null`,
    '--size',
    '181x47',
  );
  const wide = await open(t, keep.link);
  const narrow = await open(t, keep.link, { viewport: { width: 900, height: 600 } });
  for (const tab of [wide, narrow]) {
    await tab.sees('work', 'ready');
    await tab.pane('work').click();
  }
  await wide.page.setViewportSize({ width: 1200, height: 800 });
  const allAre = (size) =>
    eventually(async () =>
      assert.deepEqual(
        [await sizeOf(keep, 'work'), await wide.size('work'), await narrow.size('work')],
        [size, size, size],
      ),
    );
  await allAre({ cols: 181, rows: 47 });
  // This is refused while any client drives.
  await keep.run('resize', 'work', '150x40');
  await allAre({ cols: 150, rows: 40 });

  const sizes = [];
  for (const [tab, other] of [
    [wide, narrow],
    [narrow, wide],
    [wide, narrow],
  ]) {
    await tab.enter('work', 'mine');
    await tab.pane('work').getByText('driving').waitFor();
    await other.pane('work').getByText('watching').waitFor();
    sizes.push(await tab.size('work'));
    await allAre(sizes.at(-1));
  }
  assert.ok(sizes[1].cols < sizes[0].cols && sizes[0].cols < 150);
  assert.deepEqual(sizes[2], sizes[0]);

  await wide.hide();
  await wide.pane('work').getByText('watching').waitFor();
});

test('a query gets one reply, whoever watches or drives', async (t) => {
  const keep = await install(t);
  // Whatever comes between the reply and the next line is one reply too many.
  const ask =
    'stty -echo; echo ready; while read -r l; do printf "\\e[6n"; read -rd R r; echo "got ${#l} ${r:1:1}"; done';
  await keep.script('work', ask);
  const tabs = [await open(t, keep.link), await open(t, keep.link)];
  for (const tab of tabs) await tab.sees('work', 'ready');
  const [byCli, byTab] = [
    (line) => keep.run('send', 'work', line, '--enter'),
    (index) => (line) => tabs[index].enter('work', line),
  ];
  for (const [index, say] of [byCli, byCli, byTab(0), byTab(1), byTab(0), byCli].entries()) {
    await say('x'.repeat(index + 1));
    for (const tab of tabs) await tab.sees('work', `got ${index + 1} [`);
  }
});

test('a pane that watches answers no query, however it is spelt', async (t) => {
  const keep = await install(t);
  // With the introducers of C1, these are queries only to xterm.js.
  const queries = String.raw`\302\2336n\302\233c\302\233?25$p\302\23511;?\a\302\220$qm\e\\`;
  await keep.script(
    'work',
    `stty -echo; echo ready; read; printf '${queries}asked\\n'; read -r l; echo "got \${#l}"; cat`,
  );
  const tab = await open(t, keep.link);
  await tab.sees('work', 'ready');
  await keep.run('send', 'work', '--enter', 'go');
  await tab.sees('work', 'asked');
  await tab.enter('work', 'x');
  await tab.sees('work', 'got 1');
});

test('a pane comes back to watch after another client has detached it', async (t) => {
  const keep = await install(t);
  await keep.run('new', 'work', ...SHELL);
  const tab = await open(t, keep.link);
  await tab.enter('work', 'true');
  await tab.pane('work').getByText('driving').waitFor();
  await keep.run('detach', 'work');
  await tab.pane('work').getByText('watching').waitFor();
  await keep.run('send', 'work', 'echo $((6*7))', '--enter');
  await tab.sees('work', '42');
});

test('a long paste arrives whole', async (t) => {
  const keep = await install(t);
  const text = 'a😀'.repeat(250_000);
  await keep.script(
    'work',
    `stty raw -echo; echo ready; head -c ${Buffer.byteLength(text)} | grep -o 'a😀' | wc -l; sleep 1000`,
  );
  const tab = await open(t, keep.link);
  await tab.sees('work', 'ready');
  await tab.inTerminal('work', (terminal, text) => terminal.paste(text), text);
  await eventually(async () => assert.match((await tab.lines('work')).join(), / 250000$/));
});

test('a tab that parses nothing is sent little, holds up nobody, and catches up', async (t) => {
  const keep = await install(t);
  const { id } = await keep.script(
    'flood',
    'echo ready; read; yes "$(printf %070d 0)" | head -c 20000000; echo; echo the-end; sleep 1000',
  );
  const socket = await logIn(keep);
  t.after(() => socket.terminate());
  const send = (message) => socket.send(JSON.stringify({ pane: 1, ...message }));
  const parsed = (length) => send({ type: 'order', order: { type: 'parsed', length } });
  let [output, isParsing] = ['', false];
  socket.on('message', (message, isOutput) => {
    if (isOutput) output += message.subarray(4);
    if (isOutput && isParsing) parsed(message.length - 4);
  });
  send({ type: 'watch', session: id });
  await eventually(() => assert.match(output, /ready/));
  await keep.run('send', 'flood', '--enter', 'go');
  await keep.run('wait', 'flood', '--text', 'the-end', '--timeout', '30s');
  assert.ok(output.length > 100_000 && output.length < 2_000_000, `${output.length} characters were sent`);
  isParsing = true;
  parsed(output.length);
  await eventually(() => assert.ok(output.includes('the-end')));
});

test('50 stashed sessions have no terminal and no stream, until one is asked for', async (t) => {
  const keep = await install(t);
  await keep.run('workspace', 'resize', 'default', '80x10');
  for (const name of ['one', 'two']) await keep.script(name, 'echo ready; exec cat');
  await Promise.all(Array.from({ length: 49 }, (_, index) => keep.script(`s${index}`, `echo I-am-${index}; exec cat`)));
  await keep.script('ended', 'echo last-words; exit 3');
  const tab = await open(t, keep.link);
  for (const name of ['one', 'two']) await tab.sees(name, 'ready');
  const attached = async () => (await keep.run('ls')).filter(({ clients }) => clients > 0).map(({ name }) => name);
  const rows = tab.group('Workspace default').locator('.row');
  assert.deepEqual(
    [await rows.count(), await tab.page.locator('.xterm').count(), await attached()],
    [52, 2, ['one', 'two']],
  );

  await rows.filter({ hasText: 'I-am-48' }).click();
  await tab.typesIn('s48');
  await tab.sees('s48', 'I-am-48');
  await eventually(async () => assert.deepEqual(await attached(), ['one', 'two', 's48']));
  await tab.command('Put s48 into the grid');
  await eventually(async () => assert.deepEqual(await attached(), ['two', 's48']));

  await rows.filter({ hasText: 'code 3' }).click();
  await tab.sees('ended', 'last-words');
  assert.equal((await keep.run('show', 'ended')).liveness, 'exited');
});
