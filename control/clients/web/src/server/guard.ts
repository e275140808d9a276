// Who may talk to the server. Whoever passes can type into every terminal.

import { createHash, randomBytes, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

export const newToken = (): string => randomBytes(32).toString('base64url');

/** Comparing digests takes the same time whatever was offered, and however long it is. */
export function isToken(offered: string | undefined, token: string): boolean {
  return timingSafeEqual(digest(offered ?? ''), digest(token));
}

/** A site whose name has been pointed at 127.0.0.1 still sends that name as its Host. */
export function hasOwnHost({ headers, socket }: IncomingMessage): boolean {
  const own = ['127.0.0.1', 'localhost'].map((name) => new URL(`http://${name}:${socket.localPort}`).host);
  return own.includes(headers.host ?? '');
}

/** Any site may open a WebSocket to any other, but the browser says which one did. */
export function hasOwnOrigin({ headers }: IncomingMessage): boolean {
  return headers.origin === `http://${headers.host}`;
}

const policy = [
  "default-src 'none'",
  "script-src 'self'",
  // xterm.js writes its colours into style elements.
  "style-src 'self' 'unsafe-inline'",
  "font-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  // No string can become markup, even through a mistake in the page.
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
];

export const SAFETY_HEADERS = new Map([
  ['Content-Security-Policy', policy.join('; ')],
  ['Cross-Origin-Opener-Policy', 'same-origin'],
  ['Cross-Origin-Resource-Policy', 'same-origin'],
  ['Referrer-Policy', 'no-referrer'],
  ['X-Content-Type-Options', 'nosniff'],
]);
