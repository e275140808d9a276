// A terminal that is larger than its pane is scrolled inside it. Above its first row, the same gesture goes on into the scrollback.

import type { Terminal } from '@xterm/xterm';

export class Panning {
  /** Where it was last put. If it is elsewhere, the user has scrolled. */
  private placed = 0;
  private touchY = 0;

  constructor(
    private readonly element: HTMLElement,
    private readonly terminal: Terminal,
    isDriving: () => boolean,
  ) {
    const pans = (event: WheelEvent): boolean => {
      const { type, viewportY, baseY } = terminal.buffer.active;
      // xterm.js would turn the wheel into input.
      const isInput = type === 'alternate' || terminal.modes.mouseTrackingMode !== 'none';
      const isSideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      return (
        (isInput && !isDriving()) ||
        isSideways ||
        (event.deltaY < 0 ? element.scrollTop > 0 : !isInput && viewportY === baseY)
      );
    };
    const handleWheel = (event: WheelEvent): void => {
      if (!pans(event)) return;
      event.stopPropagation();
      if (event.deltaY <= Math.abs(event.deltaX) || event.shiftKey || event.ctrlKey) return;
      // Below the last row in use there is nothing to see, so the grid scrolls instead.
      const step = Math.max(0, Math.min(event.deltaY, this.end() - element.scrollTop));
      event.preventDefault();
      if (step >= 1) element.scrollTop += step;
      else element.closest('.tiles:not([data-covered])')?.scrollBy(0, event.deltaY);
    };
    element.addEventListener('wheel', handleWheel, { capture: true, passive: false });
    for (const type of ['touchstart', 'touchmove', 'touchend'] as const) {
      element.addEventListener(type, (event) => this.handleTouch(event), { capture: true, passive: false });
    }
  }

  /** Shows the last rows that are in use, unless the user has scrolled away from them. */
  follow(): void {
    if (this.element.scrollHeight <= this.element.clientHeight) return void (this.placed = 0);
    if (this.element.scrollTop >= this.placed - 1) this.showEnd();
  }

  showEnd(): void {
    this.element.scrollTop = this.end();
    this.placed = this.element.scrollTop;
  }

  private end(): number {
    const { element, terminal } = this;
    const { active } = terminal.buffer;
    let last = terminal.rows - 1;
    while (last > active.cursorY && !active.getLine(active.baseY + last)?.translateToString(true)) last--;
    return ((last + 1) / terminal.rows) * element.scrollHeight - element.clientHeight;
  }

  showCell(col: number, row: number): void {
    const { element, terminal } = this;
    const top = ((row - terminal.buffer.active.viewportY) / terminal.rows) * element.scrollHeight;
    element.scrollTo(
      (col / terminal.cols) * element.scrollWidth - element.clientWidth / 2,
      top - element.clientHeight / 2,
    );
  }

  private handleTouch(event: TouchEvent): void {
    event.stopPropagation();
    const y = event.touches[0]?.clientY ?? 0;
    const { viewportY, baseY } = this.terminal.buffer.active;
    const isInScrollback = viewportY < baseY || (y > this.touchY && this.element.scrollTop <= 0 && baseY > 0);
    if (event.type !== 'touchmove' || !isInScrollback) return void (this.touchY = y);
    const rowHeight = (this.terminal.element?.clientHeight ?? 0) / this.terminal.rows;
    const rows = Math.trunc((this.touchY - y) / rowHeight);
    this.terminal.scrollLines(rows);
    this.touchY -= rows * rowHeight;
  }
}
