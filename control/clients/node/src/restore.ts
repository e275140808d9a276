// An app's restore of its views, as one step that agent sync cannot come between.

import type { Applied, Inventory, ListedWorkspace, View } from './api.js';
import type { Control } from './control.js';

/** Opens the app's terminals, and gives its workspaces with their views. `known` is what control has of them. */
export type Reopen = (known: Inventory) => ListedWorkspace[] | Promise<ListedWorkspace[]>;

/** How an app's inventory is applied. */
export interface RestoreOptions {
  /** With `false`, the app may have views that it has not listed: none is dropped, and nothing of its is reaped. */
  complete?: boolean;
  /** The `as_of` that was saved with the app's layout. Views made since are kept. By default the restore's start. */
  asOf?: number;
  /** Drops more than five live sessions, and more than half of the app's, if that is what the inventory says. */
  force?: boolean;
  /** When the barrier ends if the app does not end it; by default after a minute. */
  timeoutMs?: number;
}

/** What became of each view. */
export interface RestoreResult extends Applied {
  /** The views that agent sync has added or moved, which the app is to show too. */
  synced: View[];
}

export async function restore(
  control: Control,
  app: string,
  reopen: Reopen,
  options: RestoreOptions,
): Promise<RestoreResult> {
  const { complete = true, asOf = Infinity, force, timeoutMs } = options;
  await control.call('barrier.begin', { app, timeout_ms: timeoutMs });
  let applied: Applied;
  try {
    const known = await control.call('workspace.export', { app });
    // A saved number is ahead of the log after a store was recovered.
    const as_of = Math.min(asOf, known.as_of ?? 0);
    const workspaces = await reopen(known);
    applied = await control.call('workspace.apply', { inventory: { app, complete, as_of, workspaces }, force });
  } catch (error) {
    // An app that cannot say what it has must lose nothing, and a partial inventory withholds the reaping.
    await control.call('workspace.apply', { inventory: { app, workspaces: [] } }).catch(() => undefined);
    await control.call('barrier.end', { app }).catch(() => undefined);
    throw error;
  }
  return { ...applied, synced: (await control.call('barrier.end', { app })).views };
}
