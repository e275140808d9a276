// One pane's terminal stream. It is read-only until somebody types, so looking takes nothing from other clients.

import type { Client, Terminal } from 'ptykeep';
import type { Size, ToPane } from '../protocol.js';
import type { Board } from './board.js';

/** Output waits while the page has this many characters still to parse. The client repaints if that lasts. */
const WINDOW = 256 << 10;
/** The most input that waits for an attach, in bytes. */
const MOST_HELD = 8 << 20;

export class Feed {
  private terminal?: Terminal;
  private mode: 'watching' | 'interactive' | 'exited' = 'watching';
  private wantsToType = false;
  private isAttaching = false;
  private hasEnded = false;
  private size?: Size;
  private held: Buffer[] = [];
  private heldBytes = 0;
  private unparsed = 0;

  constructor(
    private readonly client: Client,
    private readonly board: Board,
    private readonly session: string,
    private readonly send: (message: ToPane) => void,
  ) {
    board.on('change', this.attachToWatch);
    this.attachToWatch();
  }

  /** The session takes this size whenever the pane drives. */
  resize(size: Size): void {
    this.size = size;
    if (this.mode === 'interactive') this.terminal?.resize(size.cols, size.rows);
  }

  write(input: Buffer): void {
    if (this.mode === 'exited') return;
    this.board.noteActivity();
    this.wantsToType = true;
    if (this.mode === 'interactive') return this.terminal?.write(input);
    this.heldBytes += input.length;
    if (this.heldBytes <= MOST_HELD) this.held.push(input);
    else this.send({ type: 'loss', text: 'Too much input was waiting, and the rest was not sent' });
    void this.attach();
  }

  /** Goes back to watching. */
  release(): void {
    this.wantsToType = false;
    this.attachToWatch();
  }

  acknowledge(length: number): void {
    this.unparsed = Math.max(0, this.unparsed - length);
    if (this.unparsed < WINDOW / 2) this.terminal?.resume();
  }

  end(): void {
    this.hasEnded = true;
    this.board.off('change', this.attachToWatch);
    void this.terminal?.detach();
  }

  /** Each new overview is a chance for a pane that has no stream, or has yet to go back to watching. */
  private readonly attachToWatch = (): void => {
    const isDue = !this.terminal || (this.mode === 'interactive' && !this.wantsToType);
    if (isDue && this.board.canAttach(this.session)) void this.attach();
  };

  /** The old stream, if there is one, goes on until the new one is there. */
  private async attach(): Promise<void> {
    if (this.isAttaching) return;
    this.isAttaching = true;
    const readOnly = !this.wantsToType && this.held.length === 0;
    try {
      const terminal = await this.client.attach(this.session, readOnly ? { readOnly } : { ...this.size });
      void this.terminal?.detach();
      [this.terminal, this.mode] = [terminal, readOnly ? 'watching' : 'interactive'];
      this.listen(terminal);
    } catch (error) {
      const text = (error as Error).message;
      this.wantsToType = false;
      return this.send(
        this.takeHeld().length > 0
          ? { type: 'loss', text: `What you typed was not sent: ${text}` }
          : { type: 'trouble', text },
      );
    } finally {
      this.isAttaching = false;
    }
    // Catch up with what the page has said meanwhile.
    if (this.size) this.resize(this.size);
    if (!readOnly) for (const input of this.takeHeld()) this.terminal.write(input);
    if (this.hasEnded) this.end();
    else if (readOnly ? this.held.length > 0 : !this.wantsToType) await this.attach();
  }

  private takeHeld(): Buffer[] {
    this.heldBytes = 0;
    return this.held.splice(0);
  }

  private listen(terminal: Terminal): void {
    const sendState = ({ cols, rows }: Size): void =>
      this.send({ type: 'state', size: { cols, rows }, driving: terminal.driver && this.mode !== 'exited' });
    const sendTrouble = (text: string | null): void => this.send({ type: 'trouble', text });
    sendState(terminal);
    sendTrouble(null);
    terminal.onRepaint(sendState);
    terminal.onResize(sendState);
    terminal.onData((data) => {
      this.send({ type: 'output', data });
      this.unparsed += data.length;
      if (this.unparsed > WINDOW) terminal.pause();
      this.board.noteActivity();
    });
    terminal.onContact((inContact) => {
      sendTrouble(inContact ? null : 'No contact with its host. Reconnecting…');
      void this.board.refresh();
    });
    terminal.onInputLost(({ bytes }) =>
      this.send({ type: 'loss', text: `${bytes} bytes of input may not have arrived` }),
    );
    terminal.onExit(() => {
      this.mode = 'exited';
      sendState(terminal);
    });
    // After `ptykeep detach` the pane comes back to watch. After `close` the next overview takes it away.
    terminal.onDetach(({ error }) => {
      [this.terminal, this.mode, this.wantsToType] = [undefined, 'watching', false];
      if (error) sendTrouble(error.message);
      else void this.board.refresh();
    });
  }
}
