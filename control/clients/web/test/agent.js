// For the tests of the real agent CLIs: `agent.js LINK NAME WORDS MESSAGE`, on a phone. The agent is blocked, or soon will be, and
// the page has to show WORDS as the reason. This approves with Enter, and sends MESSAGE.

import { launch, PHONE, Tab } from './browser.js';
import { eventually } from './installation.js';

const [link, name, words, message] = process.argv.slice(2);
const browser = await launch();
try {
  const tab = new Tab(await browser.newPage(PHONE), [], PHONE);
  await tab.page.goto(link);
  await tab.hit(tab.group('Needs you').getByRole('button').filter({ hasText: 'blocked' }).filter({ hasText: words }));
  await tab.pane(name).locator('.xterm-rows').getByText('Yes').first().waitFor();
  await tab.hit(tab.button('Enter'));
  await eventually(() => tab.pane(name).locator('footer').getByText('done', { exact: true }).waitFor());
  await tab.page.getByRole('textbox', { name: 'Message' }).fill(message);
  await tab.hit(tab.button('Send'));
  await tab.pane(name).locator('.xterm-rows').getByText(message).first().waitFor();
} finally {
  await browser.close();
}
