// All that the package's types have ever offered is still there. The API's own types are held by its schema.

import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';

import ts from 'typescript';

import { CHECKOUT, PACKAGE } from './rig.mjs';

const GOLDEN = join(CHECKOUT, 'shared/golden/node.txt');

/** A line for each export, each type of the API, and each member that the package itself declares. */
function offered() {
  const entry = join(PACKAGE, 'dist/index.d.ts');
  const program = ts.createProgram([entry], { module: ts.ModuleKind.NodeNext, strict: true, types: [] });
  const checker = program.getTypeChecker();
  const isOurs = ({ name, declarations }) =>
    !name.startsWith('#') && declarations?.some((it) => it.getSourceFile().fileName.startsWith(join(PACKAGE, 'dist')));
  const lines = checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(entry))).flatMap((it) => {
    const symbol = it.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(it) : it;
    const members =
      symbol.flags & ts.SymbolFlags.Module
        ? checker.getExportsOfModule(symbol)
        : checker.getDeclaredTypeOfSymbol(symbol).getProperties().filter(isOurs);
    return [it.name, ...members.map((member) => `${it.name}.${member.name}`)];
  });
  return lines.sort();
}

test('no released export or member is gone', () => {
  const lines = offered();
  const released = existsSync(GOLDEN) ? readFileSync(GOLDEN, 'utf8').trim().split('\n') : [];
  const gone = released.filter((line) => !lines.includes(line));
  assert.deepEqual(gone, [], 'this would break programs');
  if (process.env.UPDATE_SCHEMA) writeFileSync(GOLDEN, `${lines.join('\n')}\n`);
  else assert.deepEqual(released, lines, `${GOLDEN} is stale: run \`UPDATE_SCHEMA=1 npm test\``);
});
