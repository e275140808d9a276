// Chromium, and the dashboard as a test sees it.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { after, test } from 'node:test';
import { chromium } from 'playwright-core';
import { eventually } from './installation.js';

/** WebGL is drawn in software, which is slow, so it is there only for the tests that are about it. */
export function launch({ webgl = false } = {}) {
  const executablePath = process.env.PATH.split(delimiter)
    .map((folder) => join(folder, 'chromium'))
    .find(existsSync);
  assert.ok(executablePath, 'these tests need `chromium` on PATH');
  const args = webgl
    ? ['--use-angle=swiftshader', '--enable-unsafe-swiftshader', '--disable-gpu-compositing']
    : ['--disable-gpu', '--disable-3d-apis'];
  return chromium.launch({
    executablePath,
    args: [...args, '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1'],
  });
}

export const DESK = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 390, height: 720 }, hasTouch: true, isMobile: true, deviceScaleFactor: 2 };

/** Makes the page take WebGL in software for a graphics card. */
export const pretendGraphicsCard = (page) =>
  page.addInitScript(() => {
    const { getParameter } = WebGL2RenderingContext.prototype;
    WebGL2RenderingContext.prototype.getParameter = function (name) {
      const value = getParameter.call(this, name);
      return /swiftshader/i.test(typeof value === 'string' ? value : '') ? 'a card' : value;
    };
  });

export class Tab {
  constructor(page, errors, device = DESK) {
    this.page = page;
    this.errors = errors;
    this.isPhone = device.isMobile === true;
  }

  /** A click, or on a phone a tap. */
  hit(locator) {
    return this.isPhone ? locator.tap() : locator.click();
  }

  button(name, within = this.page) {
    return within.getByRole('button', { name, exact: true });
  }

  row(name) {
    return this.page
      .locator('aside .row')
      .filter({ has: this.page.locator('.name').getByText(name, { exact: true }) })
      .last();
  }

  /** On a phone, goes back to the list. */
  async list() {
    await this.page.locator('.dashboard').waitFor();
    if (await this.button('Back to the list').count()) await this.hit(this.button('Back to the list'));
    await this.page.getByRole('complementary').waitFor();
  }

  async visit(name) {
    await this.list();
    await this.hit(this.row(name));
    await this.pane(name).and(this.page.locator('[aria-current]')).waitFor();
  }

  async command(words) {
    await this.page.locator('.dashboard').waitFor();
    await this.press('Control+\\');
    await this.page.getByRole('combobox').fill(words);
    await this.page.getByRole('option', { selected: true }).getByText(words).waitFor();
    await this.press('Enter');
  }

  says(text) {
    return this.page.getByText(text).first().waitFor();
  }

  /** The lines that lie inside the pane as it is scrolled now. */
  linesInView(name) {
    return this.pane(name)
      .locator('.screen')
      .evaluate((screen) => {
        const { top, bottom } = screen.getBoundingClientRect();
        const isInView = (row) =>
          row.getBoundingClientRect().top >= top - 2 && row.getBoundingClientRect().bottom <= bottom + 2;
        return [...screen.querySelectorAll('.xterm-rows > div')]
          .filter(isInView)
          .map((row) => row.textContent.trim())
          .filter(Boolean);
      });
  }

  shows(name, line) {
    return eventually(async () => {
      const lines = await this.linesInView(name);
      assert.ok(lines.includes(line), `no ${JSON.stringify(line)} in view of:\n${lines.join('\n')}`);
    });
  }

  /** Moves a pane's content by the wheel, or on a phone by a finger. */
  async scroll(name, right, down) {
    await this.pane(name).scrollIntoViewIfNeeded();
    const box = await this.pane(name).boundingBox();
    const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
    if (!this.isPhone) return this.page.mouse.move(x, y).then(() => this.page.mouse.wheel(right, down));
    const browser = await this.page.context().newCDPSession(this.page);
    const touch = (type, ...touchPoints) => browser.send('Input.dispatchTouchEvent', { type, touchPoints });
    await touch('touchStart', { x, y });
    for (let step = 1; step <= 5; step++)
      await touch('touchMove', { x: x - (right * step) / 5, y: y - (down * step) / 5 });
    await touch('touchEnd');
  }

  pane(name) {
    return this.page.getByRole('main').getByRole('region', { name, exact: true });
  }

  group(name) {
    return this.page.getByRole('complementary').getByRole('region', { name, exact: true });
  }

  /** Runs a function in the browser, on a pane's xterm.js. */
  async inTerminal(name, action, argument) {
    const terminal = await this.pane(name)
      .locator('.screen')
      .evaluateHandle((screen) => screen.terminal);
    return terminal.evaluate(action, argument);
  }

  /** The lines of xterm's buffer that are not blank. */
  lines(name) {
    return this.inTerminal(name, ({ buffer: { active } }) =>
      Array.from({ length: active.length }, (_, row) => active.getLine(row).translateToString().trimEnd()).filter(
        Boolean,
      ),
    );
  }

  size(name) {
    return this.inTerminal(name, ({ cols, rows }) => ({ cols, rows }));
  }

  async sees(name, line) {
    await eventually(async () => {
      const lines = await this.lines(name);
      assert.ok(lines.includes(line), `no ${JSON.stringify(line)} in:\n${lines.slice(-30).join('\n')}`);
    });
  }

  async enter(name, line) {
    await this.pane(name).locator('textarea').focus();
    await this.page.keyboard.type(`${line}\n`);
  }

  async press(...keys) {
    for (const key of keys) await this.page.keyboard.press(key);
  }

  /** Tells the page that its tab is no longer shown. */
  hide() {
    return this.page.evaluate(() => {
      Object.defineProperty(document, 'hidden', { value: true });
      document.dispatchEvent(new Event('visibilitychange'));
    });
  }

  /** Waits until the focus is in a pane's terminal. */
  async typesIn(name) {
    await this.pane(name).locator('textarea:focus').waitFor({ state: 'attached' });
  }
}

/** Gives a file's tests a function that opens the dashboard. An error in the page, or a breach of its policy, fails the test. */
export async function useBrowser(options) {
  const browser = await launch(options);
  after(() => browser.close());
  return async (t, link, { prepare, ...device } = {}) => {
    const context = await browser.newContext({ ...DESK, ...device });
    const errors = [];
    context.setDefaultTimeout(20_000);
    context.on('weberror', (error) => errors.push(error.error().stack));
    context.on(
      'console',
      (message) => /Content Security|Trusted|Too many active/.test(message.text()) && errors.push(message.text()),
    );
    t.after(async () => {
      await context.close();
      assert.deepEqual(errors, []);
    });
    const page = await context.newPage();
    await prepare?.(page);
    await page.goto(String(link));
    return new Tab(page, errors, device);
  };
}

/** Runs a test on a desk and on a phone. */
export function testOnBoth(name, body) {
  test(`${name}, on a desk`, (t) => body(t, DESK));
  test(`${name}, on a phone`, (t) => body(t, PHONE));
}
