// What the parts of the page can ask of the whole.

import type { Command, Session } from '../protocol.js';

export interface Actions {
  run(command: Command): void;
  /** Brings a session into view, and puts the focus in its terminal. */
  reveal(session: Session): void;
  toggleZoom(session: string): void;
  openDialog(dialog: 'new' | 'keys'): void;
}
