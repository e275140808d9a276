// The listener: the page's files, which hold no secret, and the WebSocket, which needs the token.

import { once } from 'node:events';
import { createServer, STATUS_CODES, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { fileURLToPath } from 'node:url';
import sirv from 'sirv';
import { WebSocketServer, type WebSocket } from 'ws';
import { hasOwnHost, hasOwnOrigin, isToken, SAFETY_HEADERS } from './guard.js';

/** The page cuts a long paste into smaller messages. */
const LONGEST_MESSAGE = 1 << 20;

function refusalOfSocket(request: IncomingMessage, token: string): number | undefined {
  if (!hasOwnHost(request) || !hasOwnOrigin(request)) return 403;
  // The list of subprotocols is the only header that a page can set here. A URL would end up in logs.
  const offered = request.headers['sec-websocket-protocol']?.split(',')[1]?.trim();
  if (!isToken(offered, token)) return 401;
  return request.url === '/socket' ? undefined : 404;
}

/** Listens on loopback, and gives the port. */
export async function listen(port: number, token: string, onTab: (socket: WebSocket) => void): Promise<number> {
  const files = sirv(fileURLToPath(new URL('../page', import.meta.url)), { etag: true, maxAge: 0 });
  const sockets = new WebSocketServer({
    noServer: true,
    maxPayload: LONGEST_MESSAGE,
    handleProtocols: () => 'ptykeep',
  });

  const server = createServer((request, response) => {
    const answer = (status: number): void => void response.writeHead(status).end(STATUS_CODES[status]);
    response.setHeaders(SAFETY_HEADERS);
    if (!hasOwnHost(request) || (request.headers.origin !== undefined && !hasOwnOrigin(request))) return answer(403);
    if (request.method !== 'GET' && request.method !== 'HEAD') return answer(405);
    // A browser does not tell a page why its WebSocket was refused, so the page asks here.
    if (request.url === '/token')
      return answer(isToken(request.headers.authorization?.replace(/^Bearer /, ''), token) ? 200 : 401);
    // sirv throws at a range that ends before it begins, and the page asks for none.
    delete request.headers.range;
    files(request, response, () => answer(404));
  });

  server.on('upgrade', (request, socket, head) => {
    const refusal = refusalOfSocket(request, token);
    if (refusal === undefined) return sockets.handleUpgrade(request, socket, head, onTab);
    socket.on('error', () => socket.destroy());
    socket.end(`HTTP/1.1 ${refusal} ${STATUS_CODES[refusal]}\r\nConnection: close\r\nContent-Length: 0\r\n\r\n`, () =>
      socket.destroy(),
    );
  });

  await once(server.listen(port, '127.0.0.1'), 'listening');
  return (server.address() as AddressInfo).port;
}
