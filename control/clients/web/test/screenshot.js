// Takes docs/dashboard.png: the real dashboard on real sessions, whose programs are stand-ins that print a page and wait.

import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch, Tab } from './browser.js';
import { Installation } from './installation.js';

const paint = (code) => (text) => `\x1b[${code}m${text}\x1b[0m`;
const [bold, dim, red, green, yellow, blue, cyan] = [1, 90, 31, 32, 33, 34, 36].map(paint);
const title = (text) => `\x1b]2;${text}\x07`;
const notify = (text) => `\x1b]9;${text}\x07`;
const step = (verb, what, result) => `${blue('●')} ${bold(verb)} ${what}${result ? `\n  ${dim(result)}` : ''}`;

const PAGES = {
  lead: `${title('Retry failed payments')}${dim('>')} Failed payments should be retried, with backoff.

${step('Read', 'src/billing/charge.ts', '212 lines')}
${step('Plan', '')}
  ${green('✓')} Find where a charge can fail
  ${green('✓')} Design the retry queue
  ${yellow('›')} ${bold('Add the queue and its worker')}    ${cyan('retry-queue')}
  ${yellow('›')} ${bold('Migrate the payments table')}      ${cyan('migration')}
  ${dim('· Review, and open the pull request')}

${step('Wait', 'for 2 agents')}
`,
  'retry-queue': `${title('Editing queue.ts')}${step('Edit', 'src/billing/queue.ts', '3 added, 1 removed')}

  ${dim('41')}   async function retry(job: Job) {
  ${dim('42')} ${red('-   await charge(job.payment);')}
  ${dim('42')} ${green('+   const wait = backoff(job.attempts);')}
  ${dim('43')} ${green('+   await queue.delay(job, wait);')}
  ${dim('44')} ${green('+   await charge(job.payment, job.key);')}
  ${dim('45')}   }

${step('Run', 'npm test billing', '38 passed')}
`,
  migration: `${title('Waiting for you')}${step('Write', 'migrations/0042_retries.sql')}

  ${blue('ALTER TABLE')} payments
    ${blue('ADD COLUMN')} attempts ${cyan('integer')} ${blue('NOT NULL DEFAULT')} 0,
    ${blue('ADD COLUMN')} retry_at ${cyan('timestamptz')};

${yellow('Apply this migration to staging?')}

  ${yellow('›')} ${bold('1. Yes')}
    2. No, show the plan first
${notify('Apply this migration to staging?')}`,
  tests: `${title('npm test --watch')}${green('✓')} billing/charge.test.ts    ${dim('14 tests  212ms')}
${green('✓')} billing/queue.test.ts     ${dim('17 tests  340ms')}
${green('✓')} billing/backoff.test.ts   ${dim(' 7 tests   18ms')}
${green('✓')} cart/totals.test.ts       ${dim('22 tests   96ms')}
${green('✓')} orders/refund.test.ts     ${dim('11 tests  154ms')}

${dim('Files')}  ${bold(green('5 passed'))}
${dim('Tests')}  ${bold(green('71 passed'))}

${dim('Watching for changes')}
`,
  review: title('Reading the diff'),
  'dev-server': 'Listening on port 3000\n',
  guide: title('Rewriting the checkout guide'),
};

const kinds = ['planner', 'coder', 'reviewer'];
const keep = new Installation(
  kinds.map((kind) => `[agents.${kind}]\nstart = ["stand-in"]\nresume = ["stand-in", "{conversation}"]\n`).join(''),
);
const browser = await launch({ webgl: true });
try {
  const cwd = join(keep.home, 'src/shop');
  mkdirSync(cwd, { recursive: true });
  writeFileSync(join(keep.home, 'stand-in'), '#!/bin/sh\ncat "$HOME/$1.page"\nread -r line\n', { mode: 0o755 });
  keep.env.PATH += `:${keep.home}`;
  await keep.run('workspace', 'resize', 'shop', '100x24');
  await keep.startServer();
  const start = (name, { agent, parent, workspace = 'shop' } = {}) => {
    writeFileSync(join(keep.home, `${name}.page`), PAGES[name] ?? '');
    const options = [
      '--workspace',
      workspace,
      '--cwd',
      cwd,
      '--size',
      '64x14',
      ...(parent ? ['--parent', parent] : []),
    ];
    return keep.run('new', name, ...options, ...(agent ? ['--agent', agent, '--'] : ['--', 'stand-in']), name);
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
  await keep.script('lint', 'exit 1', '--workspace', 'shop');
  await keep.run('wait', 'lint', '--exit');
  await keep.run('close', 'scratch');

  const tab = new Tab(await browser.newPage({ viewport: { width: 1440, height: 868 }, locale: 'en-US' }));
  await tab.page.goto(String(keep.link));
  await tab.sees('tests', 'Watching for changes');
  await tab.pane('lead').click();
  await tab.page.waitForTimeout(1000);
  await tab.page.screenshot({ path: join(import.meta.dirname, '../../../../docs/dashboard.png') });
} finally {
  await browser.close();
  await keep.remove();
}
