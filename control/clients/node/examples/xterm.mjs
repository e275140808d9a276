// One shell in xterm.js, which outlives this server and the page. It prints its link.
//
//   npm install ws @xterm/xterm && node xterm.mjs

import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createRequire } from 'node:module';

import * as pty from 'ptykeep';
import { WebSocketServer } from 'ws';

const fromXterm = (path) => readFileSync(createRequire(import.meta.url).resolve(`@xterm/xterm/${path}`), 'utf8');

const PAGE = `<!doctype html><meta charset="utf-8"><style>${fromXterm('css/xterm.css')}</style><div id="terminal"></div>
<script>${fromXterm('lib/xterm.js')}</script>
<script>
  const xterm = new Terminal({ cols: 80, rows: 24 });
  xterm.open(document.getElementById('terminal'));
  const socket = new WebSocket('ws://' + location.host + '/' + location.hash.slice(1));
  socket.onopen = () => xterm.onData((data) => socket.send(data));
  socket.onmessage = ({ data }) => xterm.write(data);
</script>`;

/** Whoever has it can run commands as you. Any site could otherwise open the WebSocket. */
const secret = randomUUID();
const server = createServer((_, response) => response.setHeader('content-type', 'text/html').end(PAGE));
const sockets = new WebSocketServer({ server, verifyClient: ({ req }) => req.url === `/${secret}` });

pty.configure({ app: 'xterm-example' });
sockets.on('connection', (socket) => {
  // The same key gives the same shell, and its first data repaints the screen and the scrollback.
  const shell = pty.spawn('sh', [], { key: 'main', cols: 80, rows: 24 });
  shell.onData((data) => socket.send(data));
  shell.onExit(() => socket.close());
  socket.on('message', (data) => shell.write(data.toString()));
  socket.on('close', () => shell.detach());
});
server.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${server.address().port}/#${secret}`));
