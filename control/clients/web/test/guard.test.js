import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, get } from 'node:http';
import { after, test } from 'node:test';
import { WebSocket } from 'ws';
import { useBrowser } from './browser.js';
import { Installation, SERVER } from './installation.js';

const open = await useBrowser();
const keep = new Installation();
after(() => keep.remove());
await keep.script('secret-name', 'echo ready; exec cat');
await keep.startServer();
const { host, origin, port } = keep.link;

/** The status that a WebSocket's handshake gets. */
async function handshake({ token = keep.token, path = '/socket', ...headers }) {
  const given = Object.entries({ host, origin, ...headers }).filter(([, value]) => value !== null);
  const socket = new WebSocket(`ws://${host}${path}`, token ? ['ptykeep', token] : [], {
    headers: Object.fromEntries(given),
  });
  const status = await Promise.any([
    once(socket, 'open').then(() => 101),
    once(socket, 'unexpected-response').then(([, answer]) => answer.statusCode),
  ]);
  socket.on('error', () => {}).terminate();
  return status;
}

async function request(path, headers = {}) {
  const [response] = await once(get({ host: '127.0.0.1', port, path, headers, agent: false }), 'response');
  return response.resume();
}

test('a WebSocket needs the token, and its own Host and Origin', async () => {
  const wrongToken = keep.token.slice(0, -1) + (keep.token.endsWith('A') ? 'B' : 'A');
  for (const [status, change] of [
    [101, {}],
    [101, { host: `localhost:${port}`, origin: `http://localhost:${port}` }],
    [401, { token: null }],
    [401, { token: wrongToken }],
    [401, { token: keep.token.slice(0, 8) }],
    [401, { token: `${keep.token}A` }],
    [401, { token: null, path: `/socket?token=${keep.token}` }],
    [403, { origin: null }],
    [403, { origin: 'null' }],
    [403, { origin: 'http://example.test' }],
    [403, { origin: 'http://127.0.0.1:1' }],
    [403, { origin: `${origin}.example.test` }],
    [403, { host: `example.test:${port}` }],
    [403, { host: `example.test:${port}`, origin: `http://example.test:${port}` }],
    [403, { host: '127.0.0.1:1', origin: 'http://127.0.0.1:1' }],
  ]) {
    assert.equal(await handshake(change), status, JSON.stringify(change));
  }
});

test('files are served to its own Host and Origin, and only the page’s', async () => {
  for (const [status, path, headers] of [
    [200, '/'],
    [403, '/', { host: `example.test:${port}` }],
    [403, '/', { origin: 'http://example.test' }],
    [404, '/../server/main.js'],
    [404, '/%2e%2e/server/main.js'],
    [404, '/%'],
    [200, '/', { range: 'bytes=5-2' }],
    [401, '/token'],
    [200, '/token', { authorization: `Bearer ${keep.token}` }],
  ]) {
    const response = await request(path, headers);
    assert.equal(response.statusCode, status, `${path} ${JSON.stringify(headers)}`);
    assert.match(response.headers['content-security-policy'], /default-src 'none'.*frame-ancestors 'none'/);
    assert.equal(response.headers['referrer-policy'], 'no-referrer');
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

test('the token is in no address, cookie or log, and a page on another port can neither read nor use it', async (t) => {
  const heard = [];
  const neighbour = createServer((request, response) => {
    heard.push(request.url, ...request.rawHeaders);
    response.setHeader('content-type', 'text/html').end('<p>another app');
  });
  await once(neighbour.listen(0, '127.0.0.1'), 'listening');
  t.after(() => neighbour.close().closeAllConnections());
  const tab = await open(t, keep.link, {
    prepare: (page) => page.on('request', (request) => heard.push(request.url())),
  });
  await tab.sees('secret-name', 'ready');
  assert.equal(tab.page.url(), `${origin}/`);
  await tab.page.evaluate((to) => location.assign(to), `http://127.0.0.1:${neighbour.address().port}/`);
  await tab.page.getByText('another app').waitFor();
  heard.push(
    await tab.page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie, document.referrer])),
  );
  assert.ok(!heard.join().includes(keep.token));
  assert.equal(keep.printed, `The dashboard is at ${keep.link}\n`);

  const connect = ([address, token]) =>
    new Promise((resolve) =>
      Object.assign(new WebSocket(address, ['ptykeep', token]), {
        onopen: () => resolve('open'),
        onerror: () => resolve('refused'),
      }),
    );
  assert.equal(await tab.page.evaluate(connect, [`ws://${host}/socket`, keep.token]), 'refused');
  await tab.page.goto(origin);
  await tab.sees('secret-name', 'ready');
  assert.equal(await tab.page.evaluate(connect, [`ws://${host}/socket`, keep.token]), 'open');
});

test('a bad message costs its sender the connection, and nobody else anything', async () => {
  const tooWide = JSON.stringify({ type: 'resize', pane: 1, size: { cols: 1001, rows: 1 } });
  for (const [message, code] of [
    ['{', 1008],
    ['null', 1008],
    ['{"type":"watch"}', 1008],
    [tooWide, 1008],
    ['x'.repeat(2 << 20), 1009],
  ]) {
    const socket = new WebSocket(`ws://${host}/socket`, ['ptykeep', keep.token], { origin });
    await once(socket, 'open');
    socket.send(message);
    assert.equal((await once(socket, 'close'))[0], code);
  }
  assert.equal(await handshake({}), 101);
});

test('a start that fails says why, and what to do', () => {
  const elsewhere = { ...keep.env, PTYKEEP_DIR: `${keep.home}/none` };
  for (const [args, status, words, env = keep.env] of [
    [['--port', port], 1, /in use.*\nChoose another port/],
    [['--port', 'http'], 2, /http is not a port\nUsage/],
    [['--host', '0.0.0.0'], 2, /--host.*\nUsage/],
    [['--executable', '/no/such/ptykeep'], 1, /\/no\/such\/ptykeep.*\nInstall ptykeep/, elsewhere],
  ]) {
    const result = spawnSync(process.execPath, [SERVER, ...args], { env, encoding: 'utf8', timeout: 20_000 });
    assert.match(result.stderr, words);
    assert.equal(result.status, status);
  }
});
