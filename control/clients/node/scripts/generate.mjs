// Writes src/api.ts: the API's types, from its OpenRPC document.

import { readFileSync, writeFileSync } from 'node:fs';

import { compile } from 'json-schema-to-typescript';

const path = (relative) => new URL(relative, import.meta.url);
const read = (relative) => JSON.parse(readFileSync(path(relative), 'utf8'));

/** A reference with a description beside it would become a numbered copy of its type, so it is given by name. */
function byName(_, value) {
  if (typeof value?.$ref === 'string') return { description: value.description, tsType: value.$ref.split('/').pop() };
  // A schema that says nothing of its type allows any value.
  const isAny = value?.description && !['type', 'anyOf', 'oneOf', 'allOf', 'enum'].some((word) => word in value);
  return isAny && typeof value.description === 'string' ? { ...value, tsType: 'unknown' } : value;
}

function record(fields) {
  const properties = Object.fromEntries(
    fields.map(({ name, schema, description }) => [name, { ...schema, description }]),
  );
  return { type: 'object', properties, required: fields.filter((field) => field.required).map(({ name }) => name) };
}

const document = read('../../../../docs/openrpc.json');
const methods = document.methods.filter((method) => !method['x-stdio-only']);
const signature = ({ name, description, params, result }) => ({
  name,
  description,
  required: true,
  schema: record([
    {
      name: 'params',
      required: true,
      schema: params.length > 0 ? record(params) : { tsType: 'Record<string, never>' },
    },
    { name: 'result', required: true, schema: result.schema },
  ]),
});
const schemas = {
  ...document.components.schemas,
  Methods: { ...record(methods.map(signature)), description: "Each of control's methods, by its name." },
};

const types = [];
for (const [name, schema] of Object.entries(JSON.parse(JSON.stringify(schemas), byName))) {
  types.push(await compile(schema, name, { bannerComment: '', additionalProperties: false, format: true }));
}
const keyed = methods.filter((method) => method['x-idempotency-key']).map(({ name }) => name);
const source = `// Made by scripts/generate.mjs. Do not edit.

${types.join('\n')}
/** The methods that take an \`idempotency_key\`. @internal */
export const KEYED_METHODS: ReadonlySet<string> = new Set(${JSON.stringify(keyed)});
/** This package's version. @internal */
export const VERSION: string = ${JSON.stringify(read('../package.json').version)};
`;
writeFileSync(path('../src/api.ts'), source);
