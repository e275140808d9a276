// counter.mjs in CommonJS, with a client of its own and without blocking. Both count in the same shell.

const { connect } = require('ptykeep');

async function main() {
  const client = connect({ app: 'counter' });
  const shell = await client.open('sh', [], { key: 'main', cols: 80, rows: 24 });
  console.log(`${shell.isNew ? 'started' : 'found'} the shell ${shell.pid}`);

  const sent = await client.call('session.send', {
    session: shell.session.id,
    text: 'n=$((n + 1)); echo run $n, done.\r',
  });
  await client.call('session.wait', { session: shell.session.id, until: { regex: 'run \\d+,' }, since: sent.offset });
  const { text } = await client.call('session.read', { session: shell.session.id, scrollback: true });
  console.log(text.match(/run \d+/g).join('\n'));
  await client.disconnect();
}

main();
