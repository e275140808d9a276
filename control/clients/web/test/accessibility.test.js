import assert from 'node:assert/strict';
import axe from 'axe-core';
import { testOnBoth, useBrowser } from './browser.js';
import { setScene, tour } from './scene.js';

const open = await useBrowser();

for (const colorScheme of ['light', 'dark']) {
  testOnBoth(`axe finds nothing serious on any ${colorScheme} screen`, async (t, device) => {
    const keep = await setScene();
    t.after(() => keep.remove());
    const [tab, found] = [await open(t, keep.link, { ...device, colorScheme }), []];
    await tour(keep, tab, async (screen) => {
      await tab.page.evaluate(axe.source);
      const { violations, passes } = await tab.page.evaluate(() => window.axe.run({ preload: false }));
      assert.ok(passes.length > 10);
      for (const { id, nodes } of violations.filter(({ impact }) => ['serious', 'critical'].includes(impact))) {
        found.push(
          ...nodes.map(({ html, failureSummary }) => `${screen}: ${id}: ${html.slice(0, 150)}: ${failureSummary}`),
        );
      }
    });
    assert.deepEqual(found, []);
  });
}
