// The package as its users get it: packed, and installed in a project outside the checkout.

import assert from 'node:assert/strict';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, test } from 'node:test';

import { CHECKOUT, PACKAGE, Sandbox, run } from './rig.mjs';

const sandbox = new Sandbox({ after });
const project = join(sandbox.root, 'project');
const inProject = (file, ...args) => run(file, args, { cwd: project, env: sandbox.env });
const node = async (...args) => (await inProject(process.execPath, ...args)).stdout;

let tarball;

before(async () => {
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{"name": "outside", "private": true}');
  // It is built already, and other tests are using that build.
  const [{ filename }] = JSON.parse((await inProject('npm', 'pack', '--json', '--ignore-scripts', PACKAGE)).stdout);
  tarball = join(project, filename);
  await inProject('npm', 'install', '--offline', '--no-audit', '--no-fund', `./${filename}`);
  cpSync(join(project, 'node_modules/ptykeep/examples'), project, { recursive: true });
  for (const name of ['@xterm', '@types'])
    symlinkSync(join(PACKAGE, 'node_modules', name), join(project, 'node_modules', name));
});

test('the examples for ESM and CommonJS count on in one shell', async () => {
  const [, pid] = /^started the shell (\d+)\nrun 1\n$/.exec(await node('counter.mjs'));
  assert.equal(await node('counter.cjs'), `found the shell ${pid}\nrun 1\nrun 2\n`);
  assert.equal(await node('counter.mjs'), `found the shell ${pid}\nrun 1\nrun 2\nrun 3\n`);
});

test("the guide's first program prints what the guide shows", async () => {
  const guide = readFileSync(join(CHECKOUT, 'docs/guides/embedding.md'), 'utf8');
  const [program, shown] = ['js', 'console'].map((language) => guide.split(`\`\`\`${language}\n`)[1].split('```')[0]);
  writeFileSync(join(project, 'try.mjs'), program);
  assert.equal(`$ node try.mjs\n${await node('try.mjs')}$ node try.mjs\n${await node('try.mjs')}`, shown);
});

test('the example app finds its tab again', async () => {
  const session = async (input) => {
    const running = inProject(process.execPath, 'workbench.mjs');
    running.child.stdin.end(input);
    return (await running).stdout
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
  };
  const [empty, opened] = await session('open a\n');
  assert.deepEqual([empty, await session('')], [{ ready: [] }, [opened, { ready: ['a'] }]]);
});

test('default and named imports and require give the same things', async () => {
  const source = `import whole, * as named from 'ptykeep'; import { createRequire } from 'node:module';
    const required = createRequire(process.cwd() + '/')('ptykeep');
    console.log(Object.keys(required).filter((key) => whole[key] === required[key] && named[key] === required[key]).sort().join())`;
  assert.equal(
    await node('--input-type=module', '-e', source),
    'Client,PtykeepError,configure,connect,disconnect,spawn\n',
  );
});

test('its types hold in both module systems, and an app that also uses node-pty compiles', async () => {
  symlinkSync(join(PACKAGE, 'node_modules/node-pty'), join(project, 'node_modules/node-pty'));
  const source = `import * as pty from 'ptykeep';
    import * as nodePty from 'node-pty';
    import type { IPty, IPtyForkOptions } from 'node-pty';
    declare const options: IPtyForkOptions;
    export const terminal: IPty = pty.spawn('sh', [], { ...options, key: 'k' });
    export const ours: pty.IPty = pty.spawn('sh', [], options);
    export const theirs: pty.IPty = nodePty.spawn('sh', [], {});
    export const library: typeof nodePty = pty;
    export const either: pty.IPty = (process.platform === 'linux' ? pty : nodePty).spawn('sh', [], { useConpty: true });
    const windows: pty.IWindowsPtyForkOptions = { useConpty: true, useConptyDll: true, conptyInheritCursor: true };
    export const base: pty.IBasePtyForkOptions = windows;
    declare const args: string[] | string;
    declare const any: pty.IPtyForkOptions | pty.IWindowsPtyForkOptions;
    nodePty.spawn('sh', args, any);
    pty.spawn('sh', args, any).resize(80, 24, { width: 800, height: 480 });
    pty.spawn('sh', [], { useConpty: false, key: 'k' });
    ours.resize(80, 24, { width: 800, height: 480 });
    export const listening: pty.IDisposable = (theirs.onData satisfies pty.IEvent<string>)(() => 1);
    pty.spawn('sh', [], { encoding: null }).onData((bytes) => bytes.readUInt8(0));
    export const sessions: Promise<pty.api.Session[]> = pty.connect().call('session.list', { all: true });
    // @ts-expect-error: it needs a session.
    void pty.connect().call('session.get', {});`;
  for (const file of ['typed.mts', 'typed.cts']) writeFileSync(join(project, file), source);
  const flags = ['--strict', '--noEmit', '--module', 'nodenext', '--types', 'node'];
  const tsc = join(PACKAGE, 'node_modules/typescript/bin/tsc');
  assert.equal(await node(tsc, ...flags, 'typed.mts', 'typed.cts').catch((error) => error.stdout), '');
});

test("npm's overrides give it to a dependency that asks for node-pty", async () => {
  const [app, library] = ['app', 'library'].map((name) => join(sandbox.root, name));
  const npm = (cwd, ...args) =>
    run('npm', [...args, '--offline', '--no-audit', '--no-fund'], { cwd, env: sandbox.env });
  for (const folder of [app, library]) mkdirSync(folder);
  const manifest = { name: 'library', version: '1.0.0', dependencies: { 'node-pty': '^1.1.0' } };
  writeFileSync(join(library, 'package.json'), JSON.stringify(manifest));
  writeFileSync(
    join(library, 'index.js'),
    `exports.run = (script) => require('node-pty').spawn('sh', ['-c', script], {});`,
  );
  await npm(library, 'pack');

  const dependencies = { library: `file:${join(library, 'library-1.0.0.tgz')}`, 'node-pty': `file:${tarball}` };
  const overrides = { 'node-pty': '$node-pty' };
  writeFileSync(join(app, 'package.json'), JSON.stringify({ name: 'swapped', dependencies, overrides }));
  writeFileSync(
    join(app, 'main.mjs'),
    `import { configure } from 'node-pty';
    import library from 'library';
    configure({ app: 'configured' });
    const terminal = library.run('echo "$PTYKEEP_SESSION"');
    console.log(terminal.session.app, terminal.session.id);
    terminal.onData((data) => process.stdout.write(data));`,
  );
  await npm(app, 'install');
  const { stdout } = await run(process.execPath, ['main.mjs'], { cwd: app, env: sandbox.env });
  assert.match(stdout, /^configured (\S+)\n\1\r\n$/);
});
