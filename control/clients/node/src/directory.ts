// Where an installation is. This must agree with the CLI, which a test checks.

import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { isAbsolute, join, resolve } from 'node:path';

function machineId(): Buffer {
  for (const path of ['/etc/machine-id', '/var/lib/dbus/machine-id', '/proc/sys/kernel/hostname']) {
    try {
      const id = readFileSync(path, 'latin1').trim();
      if (id) return Buffer.from(id, 'latin1');
    } catch {
      continue;
    }
  }
  return Buffer.alloc(0);
}

/** FNV-1a, which names this machine without giving away its id. */
function machine(): string {
  let hash = 0xcbf29ce484222325n;
  for (const byte of Buffer.concat([Buffer.from('ptykeep '), machineId()])) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  }
  return `m_${hash.toString(16).padStart(16, '0')}`;
}

/** `PTYKEEP_DIR`, or else the user's state directory for this machine. */
export function defaultDirectory(): string {
  const { PTYKEEP_DIR: given, XDG_STATE_HOME: state } = process.env;
  if (given) return resolve(given);
  return join(state && isAbsolute(state) ? state : join(homedir(), '.local/state'), 'ptykeep', machine());
}
