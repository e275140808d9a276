// Real sessions in every state, whose programs are stand-ins that print a page and wait; and a tour of the page's screens.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Installation } from './installation.js';

const paint = (code) => (text) => `\x1b[${code}m${text}\x1b[0m`;
const [bold, dim, red, green, yellow, blue, cyan] = [1, 90, 31, 32, 33, 34, 36].map(paint);
const title = (text) => `\x1b]2;${text}\x07`;
const state = (name, text) => `\x1b]7501;state=${name}:msg=${btoa(text)}\x07`;
const step = (verb, what, result) => `${blue('●')} ${bold(verb)} ${what}${result ? `\n  ${dim(result)}` : ''}`;

const PAGES = {
  lead: `${title('Retry failed payments')}${state('working', 'Waiting for 2 agents')}${dim('>')} Failed payments should be retried, with backoff.

${step('Read', 'src/billing/charge.ts', '212 lines')}
${step('Plan', '')}
  ${green('✓')} Find where a charge can fail
  ${green('✓')} Design the retry queue
  ${yellow('›')} ${bold('Add the queue and its worker')}    ${cyan('retry-queue')}
  ${yellow('›')} ${bold('Migrate the payments table')}      ${cyan('migration')}
  ${dim('· Review, and open the pull request')}

${step('Wait', 'for 2 agents')}
`,
  'retry-queue': `${title('Add the retry queue')}${state('working', 'Editing queue.ts')}${step('Edit', 'src/billing/queue.ts', '3 added, 1 removed')}

  ${dim('41')}   async function retry(job: Job) {
  ${dim('42')} ${red('-   await charge(job.payment);')}
  ${dim('42')} ${green('+   const wait = backoff(job.attempts);')}
  ${dim('43')} ${green('+   await queue.delay(job, wait);')}
  ${dim('44')} ${green('+   await charge(job.payment, job.key);')}
  ${dim('45')}   }

${step('Run', 'npm test billing', '38 passed')}
`,
  migration: `${title('Migrate the payments table')}${step('Write', 'migrations/0042_retries.sql')}

  ${blue('ALTER TABLE')} payments
    ${blue('ADD COLUMN')} attempts ${cyan('integer')} ${blue('NOT NULL DEFAULT')} 0,
    ${blue('ADD COLUMN')} retry_at ${cyan('timestamptz')};

${yellow('Apply this migration to staging?')}

  ${yellow('›')} ${bold('1. Yes')}
    2. No, show the plan first
${state('blocked', 'Apply this migration to staging?')}`,
  tests: `${title('npm test --watch')}${green('✓')} billing/charge.test.ts    ${dim('14 tests  212ms')}
${green('✓')} billing/queue.test.ts     ${dim('17 tests  340ms')}
${green('✓')} billing/backoff.test.ts   ${dim(' 7 tests   18ms')}
${green('✓')} cart/totals.test.ts       ${dim('22 tests   96ms')}
${green('✓')} orders/refund.test.ts     ${dim('11 tests  154ms')}

${dim('Files')}  ${bold(green('5 passed'))}
${dim('Tests')}  ${bold(green('71 passed'))}

${dim('Watching for changes')}
`,
  review: `No faults found.\n${state('working', '')}${state('done', 'No faults found')}`,
  'dev-server': 'Listening on port 3000\n',
  guide: `The guide is rewritten.\n${state('working', '')}${state('done', 'The guide is rewritten')}`,
  logs: 'GET /checkout 200 41ms\n',
};

export async function setScene() {
  const kind = (name) =>
    `[agents.${name}]\nstart = ["stand-in", "{conversation}"]\nresume = ["stand-in", "{conversation}"]\n`;
  const keep = new Installation(['planner', 'coder', 'reviewer'].map(kind).join(''));
  const cwd = join(keep.home, 'src/shop');
  mkdirSync(cwd, { recursive: true });
  writeFileSync(join(keep.home, 'stand-in'), '#!/bin/sh\ncat "$HOME/$PTYKEEP_NAME.page"\nread -r line\n', {
    mode: 0o755,
  });
  keep.env.PATH += `:${keep.home}`;
  await keep.run('workspace', 'resize', 'shop', '100x24');
  const start = (name, { agent, parent, workspace = 'shop' } = {}) => {
    writeFileSync(join(keep.home, `${name}.page`), PAGES[name] ?? '');
    const options = [
      '--workspace',
      workspace,
      '--cwd',
      cwd,
      '--size',
      '64x16',
      ...(parent ? ['--parent', parent] : []),
    ];
    return keep.run('new', name, ...options, ...(agent ? ['--agent', agent] : ['--', 'stand-in']));
  };
  await start('lead', { agent: 'planner' });
  await start('retry-queue', { agent: 'coder', parent: 'lead' });
  await start('migration', { agent: 'coder', parent: 'lead' });
  await start('tests');
  await start('review', { agent: 'reviewer', parent: 'retry-queue' });
  await start('dev-server');
  await start('guide', { agent: 'coder', workspace: 'website' });
  await start('logs', { workspace: 'staging' });
  await start('scratch');
  await keep.script('lint', 'echo 2 problems; exit 1', '--workspace', 'shop');
  await keep.run('wait', 'lint', '--exit');
  await keep.run('wait', 'guide', 'review', '--state', 'done');
  await keep.run('sleep', 'guide');
  for (const name of ['lint', 'guide']) await keep.run('seen', name);
  await keep.run('close', 'scratch');
  await keep.startServer();
  return keep;
}

/** Brings up each screen in turn, and calls `look` with its name. */
export async function tour(keep, tab, look) {
  const inDialog = async (name, command, prepare) => {
    await tab.command(command);
    await tab.page.getByRole('dialog').waitFor();
    await prepare?.();
    await look(name);
    await tab.press('Escape');
  };
  await tab.row('lead').waitFor();
  if (!tab.isPhone) await tab.sees('tests', 'Watching for changes');
  await look('home');
  await tab.visit('migration');
  await tab.sees('migration', 'Apply this migration to staging?');
  await tab.hit(tab.button('Find', tab.pane('migration')));
  await tab.page.getByRole('search').getByRole('textbox').fill('column');
  await look('session');
  await tab.hit(tab.button('Stop finding'));
  await tab.press('Control+\\');
  await tab.page.getByRole('combobox').fill('queue');
  await tab.page.locator('[data-group="On screen"]').waitFor();
  await look('palette');
  await tab.press('Escape');
  await inDialog('new', 'New session', async () => {
    await tab.page.keyboard.type('pyhton app.py\n');
    await tab.page.getByRole('alert').waitFor();
  });
  await inDialog('events', 'Show the events', () => tab.says('started'));
  await inDialog('help', 'Help with keys');
  await tab.visit('lint');
  await tab.sees('lint', '2 problems');
  await keep.killServer();
  await tab.says('server is away');
  await tab.enter('lint', 'x');
  await tab.page.getByRole('alert').waitFor();
  await look('away');
  await keep.startServer(keep.link.port);
  await tab.page.evaluate(() => localStorage.removeItem('token'));
  await tab.page.reload();
  await tab.says('needs its link');
  await look('refused');
}
