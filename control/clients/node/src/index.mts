// Only a face on the CommonJS build, so that a process which loads both has one default client.

import * as ptykeep from './index.js';

export type * from './index.js';
export { Client, PtykeepError, configure, connect, disconnect, spawn } from './index.js';
export default ptykeep;
