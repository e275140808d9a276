import { defineConfig } from 'vite';

export default defineConfig({
  root: 'page',
  logLevel: 'warn',
  build: {
    outDir: '../dist',
    emptyOutDir: true,
    // The content security policy allows no data: URL, and over loopback the size of a chunk does not matter.
    assetsInlineLimit: 0,
    chunkSizeWarningLimit: 1000,
    license: { fileName: 'licences.txt' },
  },
});
