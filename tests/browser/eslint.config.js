// For all of the project's JavaScript and TypeScript; scripts/lint names this file.
import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

const dashboard = ["web/**/*.ts", "web/**/*.tsx"];

export default [
  { ignores: ["build/", "web/src/api/schema.d.ts"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser } },
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
  ...typescript.configs.recommendedTypeChecked.map((config) => ({ ...config, files: dashboard })),
  {
    files: dashboard,
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: process.cwd() } },
  },
];
