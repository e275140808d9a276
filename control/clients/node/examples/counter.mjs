// Run it twice: the second run finds the same shell, with the first run's output on its screen.

import * as pty from 'ptykeep';

pty.configure({ app: 'counter' });
const shell = pty.spawn('sh', [], { key: 'main', cols: 80, rows: 24 });
console.log(`${shell.isNew ? 'started' : 'found'} the shell ${shell.pid}`);

let output = '';
shell.onData((data) => {
  output += data;
  if (!output.includes(`done for ${process.pid}.`)) return;
  console.log(output.match(/run \d+/g).join('\n'));
  pty.disconnect();
});
shell.write(`n=$((n + 1)); echo run $n, done for $((${process.pid})).\r`);
