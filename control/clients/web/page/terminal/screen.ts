// One session in one xterm.js. It only watches, at the session's own size, until somebody types in it.

import { SearchAddon } from '@xterm/addon-search';
import type { Terminal } from '@xterm/xterm';
import type { Link } from '../link.js';
import type { News, Size } from '../protocol.js';
import { isPhone, Store } from '../store.js';
import { fontSizeFor, sizeThatFits, WANTED_COLUMNS, type Box } from './cells.js';
import { Panning } from './panning.js';
import { losses, noteLoss, Stream } from './stream.js';
import { openTerminal } from './xterm.js';

/**
 * Reports of the focus and of the mouse, and replies to what xterm.js alone takes for a query. Looking causes them, so
 * they take a session from nobody.
 */
// eslint-disable-next-line no-control-regex
const NOT_TYPED = /^\x1b(?:\[(?:[IO]$|<|M|[?>]?[\d;]*(?:[cnR]|\$y)$)|[\]P].)/;
const RESET = '\x1bc';
/** Input that has not been taken after so long is said to be waiting. */
const PATIENCE_MS = 1000;

export interface ScreenState {
  size?: Size;
  driving: boolean;
  trouble?: string | null;
  isWaiting?: boolean;
}

/** What a session's screen is to do, as soon as it has a pane. */
export const errand = new Store<{ session: string; run(screen: Screen): void } | undefined>(undefined);

export class Screen {
  readonly terminal: Terminal;
  readonly panning: Panning;
  /** Why the session can take no input, if it cannot. */
  refusal?: string;
  onTyped?: () => void;
  private state: ScreenState = { driving: false };
  private box: Box = { width: 0, height: 0 };
  private stream?: Stream;
  private patience?: number;
  /** To be revealed once the first output is there. */
  private sought?: string;
  private readonly observer: ResizeObserver;
  private readonly closeTerminal: () => void;

  constructor(
    element: HTMLElement,
    private readonly link: Link,
    private readonly session: string,
    private readonly onChange: (state: ScreenState) => void,
  ) {
    [this.terminal, this.closeTerminal] = openTerminal(element);
    this.panning = new Panning(element, this.terminal, () => this.state.driving);
    this.terminal.onData((data) => this.input(data, false));
    this.terminal.onBinary((data) => this.input(data, true));
    this.terminal.onRender(() => this.panning.follow());
    // Its scroll bars come and go with the session's size, so they must not count.
    this.observer = new ResizeObserver(() => this.measure(element));
    this.observer.observe(element, { box: 'border-box' });
    this.measure(element);
  }

  /** Shows the session's present program, until the function that is returned is called. */
  watch(): () => void {
    const stream: Stream = new Stream(this.link, this.session, {
      handleNews: (news) => this.handleNews(stream, news),
      handleOutput: (bytes) =>
        this.terminal.write(bytes, () => {
          stream.order({ type: 'parsed', length: bytes.length });
          if (this.sought) this.reveal(this.sought);
          this.sought = undefined;
        }),
    });
    this.stream = stream;
    this.sendSize();
    return () => {
      stream.close();
      this.stream = undefined;
      this.change({ driving: false, trouble: null, isWaiting: false });
    };
  }

  /** Gives the session the pane's size, as a key would. */
  drive(): void {
    if (!isPhone.value && !this.refusal) this.stream?.order({ type: 'drive' });
  }

  /** Selects the last place that has a text, and scrolls to it. */
  reveal(text: string): void {
    const search = new SearchAddon();
    this.terminal.loadAddon(search);
    this.terminal.clearSelection();
    const start = search.findPrevious(text) && this.terminal.getSelectionPosition()?.start;
    if (start) this.panning.showCell(start.x, start.y);
    else this.sought = text;
    search.dispose();
  }

  /** Goes back to watching. A driver sets its program's pace, which a browser's hidden tab cannot keep up. */
  release(): void {
    this.stream?.order({ type: 'release' });
  }

  dispose(): void {
    clearTimeout(this.patience);
    this.observer.disconnect();
    this.closeTerminal();
  }

  private measure({ offsetWidth: width, offsetHeight: height }: HTMLElement): void {
    if (width === this.box.width && height === this.box.height) return;
    this.box = { width, height };
    this.sendSize();
    this.scale();
  }

  /** A phone never gives a session its size. */
  private sendSize(): void {
    if (this.box.width > 0 && !isPhone.value) this.stream?.order({ type: 'fit', size: sizeThatFits(this.box) });
  }

  private input(data: string, binary: boolean): void {
    const isTyped = !NOT_TYPED.test(data);
    if (!isTyped && !this.state.driving) return;
    if (isTyped && this.session in losses.value) return;
    const refusal = this.refusal ?? (this.stream ? undefined : 'The server was away');
    if (refusal) return noteLoss(this.session, `${refusal}, and what you typed was not sent.`);
    this.stream?.type(data, binary, isTyped);
    if (!isTyped) return;
    this.onTyped?.();
    this.panning.showEnd();
    this.patience ??= window.setTimeout(() => this.change({ isWaiting: this.stream?.isWaiting }), PATIENCE_MS);
  }

  private handleNews(stream: Stream, news: News): void {
    if (news.type === 'reset') {
      this.terminal.write(RESET);
    } else if (news.type === 'state') {
      // Output is parsed later, and a size belongs at its place in it.
      this.terminal.write('', () => {
        if (stream !== this.stream) return;
        this.terminal.resize(news.size.cols, news.size.rows);
        this.change({ size: news.size, driving: news.driving });
        this.scale();
      });
    } else if (news.type === 'trouble') {
      this.change({ trouble: news.text });
    } else if (news.type === 'taken' && !stream.isWaiting) {
      this.patience = void clearTimeout(this.patience);
      if (this.state.isWaiting) this.change({ isWaiting: false });
    }
  }

  private scale(): void {
    // In a pane that drives, the font must be the one by which its size was chosen.
    this.terminal.options.fontSize = fontSizeFor(
      this.state.driving && !isPhone.value ? WANTED_COLUMNS : this.terminal.cols,
      this.box,
    );
    this.panning.showEnd();
  }

  private change(change: Partial<ScreenState>): void {
    this.state = { ...this.state, ...change };
    this.onChange(this.state);
  }
}
