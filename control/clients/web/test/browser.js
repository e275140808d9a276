// Chromium, and the dashboard as a test sees it.

import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { after } from 'node:test';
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

export class Tab {
  constructor(page, errors) {
    this.page = page;
    this.errors = errors;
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
  return async (t, link, { viewport = { width: 1280, height: 800 }, prepare } = {}) => {
    const context = await browser.newContext({ viewport });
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
    return new Tab(page, errors);
  };
}
