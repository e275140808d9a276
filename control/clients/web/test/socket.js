// The server's WebSocket, as a program sees it.

import { createHmac } from 'node:crypto';
import { once } from 'node:events';
import { WebSocket } from 'ws';

/** Resolves once the server has welcomed the socket, and otherwise rejects with the status or the code of its refusal. */
export async function logIn({ link, token }, { origin = link.origin, host = link.host, signedOrigin = origin } = {}) {
  const socket = new WebSocket(`ws://${link.host}/socket`, { headers: { host, ...(origin && { origin }) } });
  const refusal = new Promise((_, reject) => {
    socket.on('unexpected-response', (request, { statusCode }) => (reject(statusCode), request.destroy()));
    socket.on('close', reject).on('error', () => {});
  });
  const next = async () => JSON.parse((await Promise.race([refusal, once(socket, 'message')]))[0]);
  const { challenge } = await next();
  const proof = createHmac('sha256', token).update(`page ${signedOrigin} ${challenge}`).digest('base64');
  socket.send(JSON.stringify({ proof, challenge: 'any' }));
  await next();
  return socket;
}
