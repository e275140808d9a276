// Starts the dashboard, and prints its link.

import { parseArgs } from 'node:util';
import { connect } from 'ptykeep';
import { Board } from './board.js';
import { newToken } from './guard.js';
import { listen } from './http.js';
import { serveTab } from './tab.js';

const USAGE = `Usage: npm start -- [--port PORT] [--executable PATH]

  --port PORT        on 127.0.0.1; by default 7870, and 0 takes any that is free
  --executable PATH  by default the ptykeep on PATH`;

function quit(status: number, problem: unknown, remedy: string): never {
  console.error(`ptykeep dashboard: ${problem instanceof Error ? problem.message : String(problem)}\n${remedy}`);
  process.exit(status);
}

function readOptions(): { port: number; executable?: string; help?: boolean } {
  try {
    const { values } = parseArgs({
      options: { port: { type: 'string', default: '7870' }, executable: { type: 'string' }, help: { type: 'boolean' } },
    });
    if (!/^\d+$/.test(values.port) || Number(values.port) > 65535) throw new Error(`${values.port} is not a port`);
    return { ...values, port: Number(values.port) };
  } catch (error) {
    quit(2, error, USAGE);
  }
}

const options = readOptions();
if (options.help) {
  console.log(USAGE);
  process.exit();
}

// npm runs this in the package's folder, but a relative path means where its user is.
if (process.env.npm_lifecycle_event === 'start' && process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);

const client = connect({ app: 'dashboard', executable: options.executable });
// This starts control if need be. From here on, only what a user does starts one that was stopped.
await client
  .call('control.status', {})
  .catch((error: unknown) => quit(1, error, 'Install ptykeep, or name it with --executable.'));

const board = await Board.open(client);
const token = newToken();
const port = await listen(options.port, token, (socket) => serveTab(socket, client, board)).catch((error: unknown) =>
  quit(1, error, 'Choose another port with --port.'),
);
console.log(`The dashboard is at http://127.0.0.1:${port}/#token=${token}`);
// There is nothing to do at the end: the terminals are not this process's.
await board.follow();
