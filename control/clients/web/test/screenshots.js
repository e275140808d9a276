// Takes docs/dashboard.png. With a folder as its argument, it puts every screen there instead, at both sizes and in both themes.

import { join } from 'node:path';
import { DESK, launch, PHONE, Tab } from './browser.js';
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

try {
  for (const [size, device] of Object.entries(folder ? { desk: DESK, phone: PHONE } : {})) {
    for (const theme of ['light', 'dark']) {
      await take(device, theme, (keep, tab, shoot) =>
        tour(keep, tab, (name) => shoot(join(folder, `${size}-${theme}-${name}.png`))),
      );
    }
  }
  if (!folder) {
    await take({ viewport: { width: 1440, height: 810 } }, 'dark', async (_, tab, shoot) => {
      await tab.shows('tests', 'Watching for changes');
      await shoot(join(import.meta.dirname, '../../../../docs/dashboard.png'));
    });
  }
} finally {
  await browser.close();
}
