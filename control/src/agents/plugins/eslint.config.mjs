// The scripts here are checked with the tools of the Node package, which .ci/run installs.

import { createRequire } from 'node:module';

const require = createRequire(new URL('../../../clients/node/', import.meta.url));

export default [
  require('@eslint/js').configs.recommended,
  { languageOptions: { globals: require('globals').nodeBuiltin } },
];
