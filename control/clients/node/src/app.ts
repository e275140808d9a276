// The name of an app that has not given one.

import { readFileSync, realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';

function nameIn(folder: string): string | undefined {
  try {
    const { name } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as { name?: unknown };
    return typeof name === 'string' && name !== '' ? name : undefined;
  } catch {
    return undefined;
  }
}

/** The nearest package's name above a script. */
function nameAbove(script: string): string | undefined {
  let path = script;
  try {
    path = realpathSync(script);
  } catch {
    // Node finds a script that is named without its extension.
  }
  for (; ; path = dirname(path)) {
    const name = nameIn(path);
    if (name !== undefined || path === dirname(path)) return name;
  }
}

/** The name in the package.json of a packaged Electron app, or else of the main script. */
export function defaultApp(): string | undefined {
  const { resourcesPath } = process as { resourcesPath?: string };
  const packaged = resourcesPath && (nameIn(join(resourcesPath, 'app.asar')) ?? nameIn(join(resourcesPath, 'app')));
  const [, script] = process.argv;
  return packaged ?? (script ? nameAbove(script) : undefined);
}
