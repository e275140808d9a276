// The token comes in the link's fragment, which a browser sends to no server. It is kept in local storage, which belongs
// to this one port; a cookie would go to every port of 127.0.0.1.

/** Takes a new token out of the address bar, and gives the latest. */
export function currentToken(): string {
  const given = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (given !== undefined) localStorage.setItem('token', given);
  if (location.hash) history.replaceState(history.state, '', '/');
  return localStorage.getItem('token') ?? 'none';
}

/** Calls back when a new link has been opened, in this tab or in another. */
export function onNewToken(listener: () => void): void {
  addEventListener('hashchange', listener);
  addEventListener('storage', listener);
}

const base64 = (bytes: Uint8Array): string => btoa(String.fromCharCode(...bytes));

export const newChallenge = (): string => base64(crypto.getRandomValues(new Uint8Array(32)));

/** Shows that a side has the token, and does not give it away. */
export async function proofOf(side: 'page' | 'server', token: string, challenge: string): Promise<string> {
  const utf8 = new TextEncoder();
  const key = await crypto.subtle.importKey('raw', utf8.encode(token), { name: 'HMAC', hash: 'SHA-256' }, false, [
    'sign',
  ]);
  return base64(
    new Uint8Array(await crypto.subtle.sign('HMAC', key, utf8.encode(`${side} ${location.origin} ${challenge}`))),
  );
}
