// One browser tab: its panes, its commands, and its copy of the overview.

import type { Client } from 'ptykeep';
import type { WebSocket } from 'ws';
import { fromPage, type Command, type FromPage, type FromServer } from '../protocol.js';
import type { Board } from './board.js';
import { carryOut } from './commands.js';
import { Feed } from './feed.js';

/** Feeds and overviews wait for a slow tab, so only one that ignores the protocol has this much unsent. */
const MOST_UNSENT = 64 << 20;
const POLICY_VIOLATION = 1008;

function parse(text: string): FromPage | undefined {
  try {
    return fromPage.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

export function serveTab(socket: WebSocket, client: Client, board: Board): void {
  const feeds = new Map<number, Feed>();

  const send = (message: FromServer, onSent?: () => void): void => {
    if (socket.bufferedAmount > MOST_UNSENT) socket.terminate();
    else socket.send(JSON.stringify(message), onSent);
  };

  // One overview is under way at a time, so a slow tab skips to the latest.
  let [isSending, isBehind] = [false, false];
  const sendOverview = (): void => {
    isBehind = isSending;
    if (isSending) return;
    isSending = true;
    send({ type: 'overview', overview: board.overview }, () => {
      isSending = false;
      if (isBehind) sendOverview();
    });
  };

  const unwatch = (pane: number): void => {
    feeds.get(pane)?.end();
    feeds.delete(pane);
  };

  // The page acts on an outcome, so it first gets an overview that shows it.
  const answer = async (id: number, command: Command): Promise<void> => {
    const outcome = await carryOut(client, command);
    if (outcome.ok) await board.refresh();
    send({ type: 'overview', overview: board.overview });
    send({ type: 'outcome', id, outcome });
  };

  const handle = (message: FromPage): void => {
    switch (message.type) {
      case 'watch':
        unwatch(message.pane);
        return void feeds.set(
          message.pane,
          new Feed(client, board, message.session, (said) => send({ ...said, pane: message.pane })),
        );
      case 'unwatch':
        return unwatch(message.pane);
      case 'resize':
        return feeds.get(message.pane)?.resize(message.size);
      case 'release':
        return feeds.get(message.pane)?.release();
      case 'input':
        return feeds.get(message.pane)?.write(Buffer.from(message.data, message.binary ? 'latin1' : 'utf8'));
      case 'parsed':
        return feeds.get(message.pane)?.acknowledge(message.length);
      case 'seen':
        return board.attendTo(message.session);
      case 'refresh':
        return void board.refresh();
      case 'command':
        return void answer(message.id, message.command);
    }
  };

  socket.on('message', (data: Buffer) => {
    const message = parse(data.toString());
    if (message) handle(message);
    else socket.close(POLICY_VIOLATION, 'That is not a message of the dashboard.');
  });
  // The library closes the connection itself.
  socket.on('error', () => undefined);
  socket.on('close', () => {
    board.off('change', sendOverview);
    [...feeds.keys()].forEach(unwatch);
  });
  board.on('change', sendOverview);
  sendOverview();
  void board.refresh();
}
