import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, statSync } from 'node:fs';
import { createServer, get } from 'node:http';
import { connect, createServer as createTunnel } from 'node:net';
import { join } from 'node:path';
import { after, test } from 'node:test';
import { WebSocketServer } from 'ws';
import { useBrowser } from './browser.js';
import { eventually, install, Installation, PAGE, PTYKEEP } from './installation.js';
import { logIn } from './socket.js';

const open = await useBrowser();
const keep = new Installation();
after(() => keep.remove());
await keep.script('secret-name', 'echo ready; exec cat');
await keep.startServer(0, '--origin', 'https://Proxy.test:443/');
const { origin, port } = keep.link;

test('a WebSocket needs the token, and a Host and an Origin that are its own', async () => {
  for (const [outcome, { token = keep.token, ...change }] of [
    ['welcome', {}],
    ['welcome', { host: `localhost:${port}`, origin: `http://localhost:${port}` }],
    ['welcome', { host: 'proxy.test', origin: 'https://proxy.test' }],
    [4401, { token: 'none' }],
    [4401, { token: keep.token.slice(0, -1) }],
    [4401, { signedOrigin: 'http://127.0.0.1:1' }],
    [403, { origin: null }],
    [403, { origin: 'null' }],
    [403, { origin: 'http://proxy.test' }],
    [403, { origin: 'http://127.0.0.1:1' }],
    [403, { origin: `${origin}.example.test` }],
    [403, { host: `example.test:${port}` }],
    [403, { host: '127.0.0.1:1', origin: 'http://127.0.0.1:1' }],
  ]) {
    const got = await logIn({ link: keep.link, token }, change).then(
      (socket) => (socket.terminate(), 'welcome'),
      (code) => code,
    );
    assert.equal(got, outcome, JSON.stringify(change));
  }
});

test('files are served to its own Host, and only the page’s', async () => {
  for (const [status, path, headers] of [
    [200, '/'],
    [403, '/', { host: `example.test:${port}` }],
    [404, '/../package.json'],
    [404, '/assets/../../package.json'],
    [404, '/%2e%2e/package.json'],
    [404, `/${PAGE}/index.html`],
  ]) {
    const [response] = await once(get({ host: '127.0.0.1', port, path, headers, agent: false }), 'response');
    assert.equal(response.statusCode, status, path);
    assert.match(response.headers['content-security-policy'], /default-src 'none'.*frame-ancestors 'none'/);
    if (status === 403) assert.match(String(await response.toArray()), /--origin/);
    response.resume();
  }
});

test('it listens on 127.0.0.1 alone', () => {
  const hex = Number(port).toString(16).toUpperCase().padStart(4, '0');
  const rows = ['tcp', 'tcp6'].flatMap((table) => readFileSync(`/proc/net/${table}`, 'utf8').split('\n'));
  const listening = rows
    .map((row) => row.trim().split(/\s+/))
    .filter(([, local, , state]) => state === '0A' && local.endsWith(`:${hex}`));
  assert.deepEqual(
    listening.map(([, local]) => local),
    [`0100007F:${hex}`],
  );
});

test('a page with a wrong token, or none, shows nothing', async (t) => {
  for (const link of [origin, `${origin}/#token=wrong`]) {
    const { page } = await open(t, link);
    await page.getByText('This page needs its link').waitFor();
    assert.doesNotMatch(await page.content(), /secret-name/);
  }
});

test('a proxy that has not been named is refused, and the page says how to name it', async (t) => {
  // As many proxies do, it gives the server its own Host.
  const proxy = createTunnel((near) => {
    const far = connect(port, '127.0.0.1');
    near.on('data', (data) =>
      far.write(data.toString('latin1').replace(/^Host: .*/im, `Host: ${keep.link.host}`), 'latin1'),
    );
    far.pipe(near);
    for (const end of [near, far])
      end.on('error', () => {}).on('close', () => [near, far].forEach((it) => it.destroy()));
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.after(() => proxy.close());
  const address = `http://127.0.0.1:${proxy.address().port}`;
  const tab = await open(t, `${address}/${keep.link.hash}`);
  await tab.says(`ptykeep dashboard --origin ${address}`);
});

test('the link outlasts a restart, is in no address or message, and ends when it is revoked', async (t) => {
  const keep = await install(t);
  await keep.script('work', 'echo ready; exec cat');
  const [heard, link] = [[], keep.link];
  const prepare = (page) => {
    page.on('request', (request) => heard.push(request.url(), ...Object.values(request.headers())));
    page.on('websocket', (socket) => socket.on('framesent', ({ payload }) => heard.push(payload)));
  };
  const tab = await open(t, link, { prepare });
  await tab.sees('work', 'ready');
  assert.equal(tab.page.url(), `${link.origin}/`);
  assert.equal(statSync(join(keep.home, 'dashboard.token')).mode & 0o777, 0o600);
  assert.equal((await keep.run('dashboard', '--page', PAGE, '--port', link.port)).link, String(link));

  // Another program takes the port, and passes itself off as the server.
  await keep.killServer();
  const impostor = createServer((_, response) => response.end());
  let logins = 0;
  new WebSocketServer({ server: impostor }).on('connection', (socket) => {
    socket.send(JSON.stringify({ type: 'challenge', challenge: 'mine' }));
    socket.on('message', (message) => {
      assert.ok('proof' in JSON.parse(message));
      socket.send(JSON.stringify({ type: 'welcome', proof: JSON.parse(message).proof, surroundings: {} }));
      logins++;
    });
  });
  await once(impostor.listen(link.port, '127.0.0.1'), 'listening');
  await eventually(() => assert.ok(logins >= 2));
  await tab.says('server is away');
  impostor.close().closeAllConnections();

  await keep.startServer(link.port);
  assert.equal(String(keep.link), String(link));
  await tab.page.getByText('server is away').waitFor({ state: 'detached' });
  assert.ok(!heard.join().includes(keep.token));
  const renewed = await keep.run('dashboard', '--revoke', '--port', link.port);
  await tab.says('This page needs its link');
  await tab.page.goto(renewed.link);
  await tab.sees('work', 'ready');
});

test('a bad message costs its sender the connection, and nobody else anything', async (t) => {
  const tab = await open(t, keep.link);
  const tooWide = JSON.stringify({ type: 'order', pane: 1, order: { type: 'fit', size: { cols: 1001, rows: 1 } } });
  for (const [message, codes] of [
    ['{', [1008]],
    ['{"type":"other"}', [1008]],
    [tooWide, [1008]],
    [Buffer.from('{}'), [1008]],
    ['x'.repeat(2 << 20), [1009, 1006]],
  ]) {
    const socket = await logIn(keep);
    socket.send(message);
    assert.ok(codes.includes(await new Promise((resolve) => socket.on('close', resolve))));
  }
  await tab.enter('secret-name', 'still here');
  await tab.sees('secret-name', 'still here');
});

test('a start that fails says why, and what to do', async (t) => {
  const other = createServer();
  await once(other.listen(0, '127.0.0.1'), 'listening');
  t.after(() => other.close());
  for (const [status, words, ...args] of [
    [4, /Give another with --port/, '--page', PAGE, '--port', String(other.address().port)],
    [2, /70000/, '--port', '70000'],
    [2, /https:\/\/NAME/, '--origin', 'http://192.168.1.2:7870'],
    [2, /has no built page/, '--page', keep.home],
    [2, /ssh -t -L/, '--ssh', 'box'],
  ]) {
    const ended = spawnSync(PTYKEEP, ['dashboard', ...args], { env: keep.env, encoding: 'utf8', timeout: 20_000 });
    assert.equal(ended.status, status, ended.stderr);
    assert.match(ended.stderr, words);
  }
});
