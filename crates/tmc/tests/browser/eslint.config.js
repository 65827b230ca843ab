import css from "@eslint/css";
import js from "@eslint/js";
import globals from "globals";

export default [
  { ...js.configs.recommended, files: ["**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["tests/**/*.js"], languageOptions: { globals: globals.node } },
  {
    ...css.configs.recommended,
    files: ["**/*.css"],
    language: "css/css",
    rules: {
      ...css.configs.recommended.rules,
      // The files are served as one, and share their variables.
      "css/no-invalid-properties": ["error", { allowUnknownVariables: true }],
      // A browser that lacks one of these shows its own colour or font.
      "css/use-baseline": ["error", { available: 2024, allowProperties: ["accent-color"], allowPropertyValues: { "font-family": ["ui-monospace"] } }],
    },
  },
];
