// Another machine: an sshd for each connection on loopback, behind a wire that the test can cut.

import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, readdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { test } from 'node:test';

import { connect } from 'ptykeep';

import { EXECUTABLE, Sandbox, isRunning, run, until, watch } from './rig.mjs';

async function machine(context) {
  const sandbox = new Sandbox(context);
  const { root } = sandbox;
  await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', join(root, 'key')]);
  if (process.geteuid() === 0) mkdirSync('/run/sshd', { recursive: true });
  const server = [
    `HostKey ${root}/key`,
    `AuthorizedKeysFile ${root}/key.pub`,
    'StrictModes no\nUsePAM no\nPermitUserRC no',
    'ForceCommand cd && exec sh -c "$SSH_ORIGINAL_COMMAND"',
    `SetEnv HOME=${root} MACHINE=far`,
  ];
  writeFileSync(join(root, 'sshd_config'), server.join('\n'));
  const wire = { sockets: [], isDown: false, logins: 0 };
  const listener = createServer({ noDelay: true }, (socket) => {
    if (wire.isDown) return socket.destroy();
    const sshd = spawn('/usr/sbin/sshd', ['-i', '-f', join(root, 'sshd_config'), '-E', '/dev/null']);
    socket.on('error', () => {}).pipe(sshd.stdin.on('error', () => {}));
    sshd.stdout.pipe(socket);
    socket.on('close', () => [sshd.stdin, sshd.stdout].forEach((stream) => stream.destroy()));
    wire.sockets.push(socket);
    wire.logins++;
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  context.after(() => listener.close());
  wire.cut = () => wire.sockets.splice(0).forEach((socket) => socket.destroy());
  writeFileSync(join(root, 'known'), `[127.0.0.1]:* ${readFileSync(join(root, 'key.pub'))}`);
  const options = `-F /dev/null -i ${root}/key -oUserKnownHostsFile=${root}/known -oKexAlgorithms=curve25519-sha256`;
  writeFileSync(join(root, 'ssh'), `#!/bin/sh\nexec ssh ${options} "$@"\n`, { mode: 0o755 });
  process.env.PTYKEEP_SSH = join(root, 'ssh');
  const ssh = {
    destination: `ssh://127.0.0.1:${listener.address().port}`,
    remoteBin: EXECUTABLE,
    remoteDir: sandbox.dir,
  };
  return { sandbox, wire, ssh, client: sandbox.client({ dir: undefined, ssh }) };
}

function bridges() {
  const children = readdirSync('/proc/self/task').flatMap((task) =>
    readFileSync(`/proc/self/task/${task}/children`, 'utf8').split(' ').filter(Boolean),
  );
  return children
    .map(Number)
    .filter((pid) => isRunning(pid) && readFileSync(`/proc/${pid}/cmdline`).includes('\0bridge\0'));
}

test('a program gets the other machine, and not this process, as its environment', async (context) => {
  const { sandbox, client } = await machine(context);
  process.env.SECRET = 'local';
  mkdirSync(join(sandbox.root, 'work'));
  const args = ['-c', 'echo "<$MACHINE:$SECRET:$GIVEN:$TERM:$PWD>"; cat'];
  await watch(await client.open('sh', args, { key: 'a', env: process.env })).has(`<far:::xterm:${sandbox.root}>`);
  const options = { key: 'b', env: { GIVEN: 'yes' }, cwd: 'work', name: 'vt100' };
  await watch(await client.open('sh', args, options)).has(`<far::yes:vt100:${sandbox.root}/work>`);
  assert.equal(client.dir, undefined);
  assert.equal((await client.status()).control.pid, (await sandbox.cli('status')).control.pid);
});

test('ten cuts lose and repeat no byte, and one login serves all terminals', async (context) => {
  const { wire, client } = await machine(context);
  const open = (key) => client.open('sh', ['-c', 'stty raw -echo; printf ready; exec cat'], { key });
  const terminals = await Promise.all(['a', 'b', 'c'].map(open));
  const seen = terminals.map(watch);
  await Promise.all(seen.map((it) => it.has('ready')));
  let typed = '';
  for (let cut = 0; cut < 10; cut++) {
    const part = Array.from({ length: 20_000 }, (_, line) => `${cut}.${line}\n`).join('');
    for (const terminal of terminals) terminal.write(part);
    typed += part;
    await seen[0].has(`\n${cut}.100\n`);
    wire.cut();
    for (const terminal of terminals) terminal.write(`<${cut}>`);
    typed += `<${cut}>`;
    await Promise.all(seen.map((it) => it.has(`<${cut}>`)));
  }
  for (const it of seen) assert.ok(it.text.endsWith(`ready${typed}`) && it.gaps.length === 0 && !it.exit);
  assert.equal(wire.logins, 11);
});

test('an outage is a loss of contact and unverifiable, and never an exit', async (context) => {
  const { sandbox, wire, client } = await machine(context);
  const terminal = await client.open('sh', ['-c', 'echo ready; read line; echo "got $line"; exit 3'], { key: 'a' });
  const seen = watch(terminal);
  await seen.has('ready');
  wire.isDown = true;
  wire.cut();
  await until('contact was lost', () => seen.contact.includes(false));
  await assert.rejects(client.call('session.kill', { session: 'app/a' }), { code: 'unverifiable' });
  await sandbox.signal('SIGKILL', 'host');
  terminal.write('it\r');
  assert.equal(seen.exit, undefined);
  wire.isDown = false;
  await seen.has('got it');
  await seen.exited();
});

test('a bridge that is killed is replaced, and a disconnect ends it', async (context) => {
  await until('no other bridge ran', () => bridges().length === 0);
  const { client } = await machine(context);
  const terminal = await client.open('cat', [], { key: 'a' });
  const seen = watch(terminal);
  process.kill(bridges()[0], 'SIGKILL');
  terminal.write('again');
  await seen.has('again');
  await client.disconnect();
  await until('the bridge ended', () => bridges().length === 0);
});

test('`spawn` waits for the other machine, gives no pid of it, and an idle client lets its process end', async (context) => {
  const { sandbox, ssh } = await machine(context);
  sandbox.env.PTYKEEP_SSH = process.env.PTYKEEP_SSH;
  const { stdout } = await sandbox.script(`
    pty.configure(${JSON.stringify({ app: 'app', ssh })});
    const terminal = pty.spawn('sh', ['-c', 'read line; echo "<$MACHINE $$>"'], { key: 'a' });
    console.log(terminal.session.pid, terminal.pid > 2 ** 22);
    terminal.onData((data) => process.stdout.write(data));
    terminal.write('\\r');`);
  assert.match(stdout, /^(\d+) true\n[^]*<far \1>/);
});

test('bad options are refused', async () => {
  assert.throws(() => connect({ ssh: 'box', dir: '/x' }), { code: 'bad-input' });
  const call = (options) => connect({ executable: EXECUTABLE, ...options }).call('session.list', {});
  await assert.rejects(call({ ssh: '-oProxyCommand=x' }), { code: 'bad-input' });
  await assert.rejects(call({ ssh: '' }), { code: 'bad-input' });
  await assert.rejects(call({ ssh: 'box', executable: '/nowhere/ptykeep' }), /cannot run \/nowhere/);
});
