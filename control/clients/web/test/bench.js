// Ten busy panes' frame rate beside each renderer's alone, and an idle page's CPU time. It ends with 1 if a target is missed.

import { setTimeout as sleep } from 'node:timers/promises';
import { launch, pretendGraphicsCard, Tab } from './browser.js';
import { Installation } from './installation.js';

const [ROUNDS, BUSY_MS, IDLE_MS] = [3, 4000, 20_000];
const BUSY = String.raw`while :; do printf '\e[3%dm%s\e[m some words that scroll by %s\n' $((RANDOM % 7 + 1)) $RANDOM $RANDOM; read -t 0.05; done`;
const RENDERERS = {
  dom: (page) =>
    page.addInitScript(() => {
      const { getContext } = HTMLCanvasElement.prototype;
      HTMLCanvasElement.prototype.getContext = function (kind, ...rest) {
        return kind.startsWith('webgl') ? null : getContext.call(this, kind, ...rest);
      };
    }),
  webgl: pretendGraphicsCard,
  page: () => {},
};

const median = (values) => values.toSorted((one, other) => one - other)[values.length >> 1];

async function withPage(keep, viewport, prepare, measure) {
  const browser = await launch({ webgl: true });
  try {
    const page = await browser.newPage({ viewport });
    await prepare(page);
    await page.goto(String(keep.link));
    await new Tab(page).row('s9').waitFor();
    await sleep(3000);
    return await measure(page, browser);
  } finally {
    await browser.close();
  }
}

const framesASecond = (page) =>
  page.evaluate(async (time) => {
    let [frames, began] = [0, performance.now()];
    for (; performance.now() - began < time; frames++) await new Promise(requestAnimationFrame);
    return (1000 * frames) / (performance.now() - began);
  }, BUSY_MS);

/** Of all the browser's processes together. */
async function percentOfACore(_, browser) {
  const system = await browser.newBrowserCDPSession();
  const seconds = async () =>
    (await system.send('SystemInfo.getProcessInfo')).processInfo.reduce((sum, { cpuTime }) => sum + cpuTime, 0);
  await sleep(5000);
  const before = await seconds();
  await sleep(IDLE_MS);
  return (100_000 * ((await seconds()) - before)) / IDLE_MS;
}

async function withSessions(count, script, measure) {
  const keep = new Installation();
  try {
    for (let number = 0; number < count; number++) await keep.script(`s${number}`, script, '--size', '80x16');
    await keep.startServer();
    return await measure(keep);
  } finally {
    await keep.remove();
  }
}

const rates = { dom: [], webgl: [], page: [] };
await withSessions(10, BUSY, async (keep) => {
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, prepare] of Object.entries(RENDERERS))
      rates[name].push(await withPage(keep, { width: 1920, height: 1200 }, prepare, framesASecond));
  }
});
const idle = await withSessions(200, 'seq 100; exec cat', (keep) =>
  withPage(keep, { width: 1280, height: 800 }, RENDERERS.page, percentOfACore),
);
const ratio = median(rates.page) / Math.max(median(rates.dom), median(rates.webgl));
for (const [name, values] of Object.entries(rates))
  console.log(`ten busy panes, ${name}: ${median(values).toFixed(1)} frames a second`);
console.log(`the page against the faster renderer: ${ratio.toFixed(2)}, for at least 0.8`);
console.log(`idle with 200 sessions: ${idle.toFixed(2)}% of a core, for under 2`);
process.exitCode = Number(ratio < 0.8 || idle >= 2);
