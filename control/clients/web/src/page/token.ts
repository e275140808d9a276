// The token comes in the link's fragment, which a browser sends to no server. It is kept in local storage, which belongs
// to this one port; a cookie would go to every port of 127.0.0.1.

/** Takes a new token out of the address bar, and gives the latest. */
export function currentToken(): string {
  const given = /^#token=([\w-]+)$/.exec(location.hash)?.[1];
  if (given !== undefined) localStorage.setItem('token', given);
  if (location.hash) history.replaceState(null, '', '/');
  return localStorage.getItem('token') ?? 'none';
}

/** Calls back when a new link has been opened, in this tab or in another. */
export function onNewToken(listener: () => void): void {
  addEventListener('hashchange', listener);
  addEventListener('storage', listener);
}
