import { defineConfig } from 'vite';

export default defineConfig({
  root: 'src/page',
  logLevel: 'warn',
  // The content security policy allows no data: URL, and over loopback the size of a chunk does not matter.
  build: { outDir: '../../dist/page', emptyOutDir: true, assetsInlineLimit: 0, chunkSizeWarningLimit: 1000 },
});
