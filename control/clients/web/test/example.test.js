// The Node package's example for xterm.js, which needs a browser too. That package has to be built.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { useBrowser } from './browser.js';
import { Installation } from './installation.js';

const open = await useBrowser();

test('the example finds its shell again after it has been killed', async (t) => {
  const keep = new Installation();
  t.after(() => keep.remove());
  const [web, modules] = [join(import.meta.dirname, '..'), join(keep.home, 'node_modules')];
  mkdirSync(modules);
  for (const name of ['ws', '@xterm']) symlinkSync(join(web, 'node_modules', name), join(modules, name));
  symlinkSync(join(web, '../node'), join(modules, 'ptykeep'));
  copyFileSync(join(web, '../node/examples/xterm.mjs'), join(keep.home, 'xterm.mjs'));
  for (const count of [1, 2]) {
    keep.server = spawn(process.execPath, ['xterm.mjs'], { cwd: keep.home, env: keep.env });
    const tab = await open(t, String((await once(keep.server.stdout, 'data'))[0]));
    await tab.page.locator('.xterm-rows').getByText('$').first().click({ force: true });
    await tab.page.keyboard.type('n=$((n + 1)); echo run $n.\n');
    await tab.says(`run ${count}.`);
    await keep.killServer();
  }
});
