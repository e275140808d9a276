// Finds the executable.

import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';

const ARCHIVE = /\.asar(?=\/)/;
const copies = new Map<string, string>();

/** That of the package for this platform, if npm has installed one, and otherwise the one on `PATH`. */
export function defaultExecutable(): string {
  try {
    return join(dirname(require.resolve(`ptykeep-${process.platform}-${process.arch}/package.json`)), 'bin/ptykeep');
  } catch {
    return 'ptykeep';
  }
}

/** The daemons run from copies of their own, so these can go when this process does. */
function copyOut(path: string): string {
  const folder = mkdtempSync(join(tmpdir(), 'ptykeep-'));
  process.once('exit', () => {
    rmSync(folder, { recursive: true, force: true });
  });
  for (const name of [basename(path), 'ptykeep-host']) {
    writeFileSync(join(folder, name), readFileSync(join(dirname(path), name)), { mode: 0o700 });
  }
  return join(folder, basename(path));
}

/** Nothing can be executed from inside an Electron archive. Packagers can put a copy beside it, and otherwise one is made. */
export function runnable(executable: string): string {
  if (!executable.includes('/') || !ARCHIVE.test(executable)) return executable;
  const beside = executable.replace(ARCHIVE, '.asar.unpacked');
  if (existsSync(beside) || !existsSync(executable)) return beside;
  const copy = copies.get(executable) ?? copyOut(executable);
  copies.set(executable, copy);
  return copy;
}

/** A path stays right if the app changes its directory. */
export function absolute(executable: string): string {
  return executable.includes('/') ? resolve(executable) : executable;
}
