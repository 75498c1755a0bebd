import js from "@eslint/js";
import ts from "typescript-eslint";

const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "html"].map((property) => ({
  property,
  message: "A target chooses its names, so the page is built from text nodes only.",
}));

export default [
  js.configs.recommended,
  ...ts.configs.recommended,
  {
    rules: {
      eqeqeq: "error",
      "no-restricted-properties": ["error", ...markup],
      "no-undef": "off", // tsc knows better.
    },
  },
];
