// Takes docs/dashboard.png and docs/list.png. With a folder as its argument, it puts every screen there instead, at both sizes and in both themes.

import assert from 'node:assert/strict';
import { join } from 'node:path';
import { DESK, launch, PHONE, Tab } from './browser.js';
import { eventually, Installation, PTYKEEP } from './installation.js';
import { setScene, tour } from './scene.js';

const [folder] = process.argv.slice(2);
const browser = await launch();

async function take(device, colorScheme, act) {
  const keep = await setScene();
  const page = await browser.newPage({ ...device, colorScheme, locale: 'en-US' });
  try {
    await page.goto(String(keep.link));
    await act(keep, new Tab(page, [], device), (path) => page.screenshot({ path }));
  } finally {
    await page.close();
    await keep.remove();
  }
}

/** The real list runs in a session of another installation, and xterm.js draws that session's screen. */
async function takeList(path) {
  const [keep, outer, cols, rows] = [await setScene(), new Installation(), 110, 27];
  const page = await browser.newPage({ viewport: { width: 1400, height: 800 }, deviceScaleFactor: 1.5 });
  try {
    const variables = [`PTYKEEP_DIR=${keep.env.PTYKEEP_DIR}`, `HOME=${keep.home}`];
    const command = ['env', '-u', 'PTYKEEP_SESSION', ...variables, PTYKEEP, 'attach'];
    await outer.run('new', 'list', '--size', `${cols}x${rows}`, '--', ...command);
    const screen = await eventually(async () => {
      const { text } = await outer.run('read', 'list', '--ansi');
      assert.match(text, /show the plan first/);
      return text;
    });
    const xterm = join(import.meta.dirname, '../node_modules/@xterm/xterm');
    await page.setContent('<div style="display: inline-block; padding: 14px; background: #14161b"></div>');
    await page.addStyleTag({ path: join(xterm, 'css/xterm.css') });
    await page.addScriptTag({ path: join(xterm, 'lib/xterm.js') });
    const options = { cols, rows, convertEol: true, fontFamily: 'JetBrains Mono', fontSize: 14, lineHeight: 1.15 };
    await page.evaluate(
      ([options, screen]) => {
        const terminal = new globalThis.Terminal({ ...options, theme: { background: '#14161b' } });
        terminal.open(globalThis.document.querySelector('div'));
        terminal.write(`\x1b[?25l${screen}`);
      },
      [options, screen],
    );
    await page.getByText('show the plan first').waitFor();
    await page.locator('body > div').first().screenshot({ path });
  } finally {
    await page.close();
    await Promise.all([outer.remove(), keep.remove()]);
  }
}

try {
  for (const [size, device] of Object.entries(folder ? { desk: DESK, phone: PHONE } : {})) {
    for (const theme of ['light', 'dark']) {
      await take(device, theme, (keep, tab, shoot) =>
        tour(keep, tab, (name) => shoot(join(folder, `${size}-${theme}-${name}.png`))),
      );
    }
  }
  if (!folder) {
    await takeList(join(import.meta.dirname, '../../../../docs/list.png'));
    await take({ viewport: { width: 1440, height: 810 } }, 'dark', async (_, tab, shoot) => {
      await tab.shows('tests', 'Watching for changes');
      await shoot(join(import.meta.dirname, '../../../../docs/dashboard.png'));
    });
  }
} finally {
  await browser.close();
}
