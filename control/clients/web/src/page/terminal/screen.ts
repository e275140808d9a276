// One session in one xterm.js. It only watches, at the session's own size, until somebody types in it.

import type { Terminal } from '@xterm/xterm';
import type { Size, ToPane } from '../../protocol.js';
import type { Link } from '../link.js';
import { fontSizeThatShows, sizeThatFits, usualFontSize, type Box } from './cells.js';
import { openTerminal } from './xterm.js';

/**
 * Reports of the focus and of the mouse, and replies to what xterm.js alone takes for a query. Looking causes them, so
 * they take a session from nobody.
 */
// eslint-disable-next-line no-control-regex
const NOT_TYPED = /^\x1b(?:\[(?:[IO]$|<|M|[?>]?[\d;]*(?:[cnR]|\$y)$)|[\]P].)/;
const RESET = '\x1bc';
/** Whole characters, and few enough for one message. */
const PIECE = /[^]{1,32768}/gu;

export interface ScreenState {
  size?: Size;
  driving: boolean;
  title?: string;
  trouble?: string | null;
  /** Stays until the next key. */
  loss?: string;
}

export class Screen {
  readonly terminal: Terminal;
  private state: ScreenState = { driving: false };
  private box: Box = { width: 0, height: 0 };
  /** Its number, while it has a stream. */
  private pane?: number;
  /** How many of the terminal's rows are in view. */
  private rowsInView = Infinity;
  private readonly observer: ResizeObserver;

  constructor(
    private readonly element: HTMLElement,
    private readonly link: Link,
    private readonly onChange: (state: ScreenState) => void,
  ) {
    this.terminal = openTerminal(element);
    this.terminal.onData((data) => this.input(data, false));
    this.terminal.onBinary((data) => this.input(data, true));
    this.terminal.onTitleChange((title) => this.change({ title }));
    this.terminal.onWriteParsed(() => this.pan());
    this.observer = new ResizeObserver(([entry]) => {
      this.box = entry?.contentRect ?? this.box;
      this.sendSize();
      this.scale();
    });
    this.observer.observe(element);
  }

  /** Shows a session, until the function that is returned is called. */
  watch(session: string): () => void {
    const pane = (this.pane = this.link.nextId());
    this.terminal.write(RESET);
    this.link.panes.set(pane, (message) => this.receive(pane, message));
    this.link.send({ type: 'watch', pane, session });
    this.sendSize();
    this.change({ title: undefined, trouble: null });
    return () => {
      this.link.send({ type: 'unwatch', pane });
      this.link.panes.delete(pane);
      this.pane = undefined;
      this.change({ driving: false });
    };
  }

  /** Goes back to watching. A driver sets its program's pace, which a browser's hidden tab cannot keep up. */
  release(): void {
    if (this.pane !== undefined) this.link.send({ type: 'release', pane: this.pane });
  }

  dispose(): void {
    this.observer.disconnect();
    this.terminal.dispose();
  }

  private sendSize(): void {
    if (this.pane !== undefined && this.box.width > 0)
      this.link.send({ type: 'resize', pane: this.pane, size: sizeThatFits(this.box) });
  }

  private input(data: string, binary: boolean): void {
    if (!this.state.driving && NOT_TYPED.test(data)) return;
    const { pane } = this;
    const send = (piece: string): boolean =>
      pane !== undefined && this.link.send({ type: 'input', pane, data: piece, binary });
    const loss = (data.match(PIECE) ?? []).every(send)
      ? undefined
      : 'What you typed while the server was away was not sent';
    if (loss !== this.state.loss) this.change({ loss });
  }

  private receive(pane: number, message: ToPane): void {
    if (message.type === 'output') {
      this.terminal.write(message.data, () => this.link.send({ type: 'parsed', pane, length: message.data.length }));
    } else if (message.type === 'state') {
      // Output is parsed later, and a size belongs at its place in it.
      this.terminal.write('', () => {
        if (pane !== this.pane) return;
        this.terminal.resize(message.size.cols, message.size.rows);
        this.change({ size: message.size, driving: message.driving });
        this.scale();
      });
    } else {
      this.change({ [message.type]: message.text });
    }
  }

  private scale(): void {
    const fontSize = this.state.driving ? usualFontSize() : fontSizeThatShows(this.terminal, this.box);
    this.terminal.options.fontSize = fontSize;
    this.rowsInView = sizeThatFits(this.box, fontSize).rows;
    this.pan();
  }

  /** Of a terminal that is too high for its pane, shows the last rows that are in use. */
  private pan(): void {
    const { rows, buffer } = this.terminal;
    if (rows <= this.rowsInView) return;
    const { baseY, cursorY } = buffer.active;
    let last = rows - 1;
    while (last > cursorY && !buffer.active.getLine(baseY + last)?.translateToString(true)) last--;
    this.element.scrollTop = ((last + 1) / rows) * this.element.scrollHeight - this.box.height;
  }

  private change(change: Partial<ScreenState>): void {
    this.state = { ...this.state, ...change };
    this.onChange(this.state);
  }
}
