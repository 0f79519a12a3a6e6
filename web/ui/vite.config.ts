import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

export default defineConfig({
  plugins: [react()],
  logLevel: "warn",
  build: {
    outDir: "../plait_web/static",
    emptyOutDir: true,
    assetsInlineLimit: 0, // the content security policy allows no data: URLs
    cssTarget: ["chrome123", "firefox120", "safari17.5"], // the first with light-dark()
    license: { fileName: "assets/licences.md" },
    chunkSizeWarningLimit: 800,
  },
});
