// node build.mjs page FILE.cc     the whole view as one page, in a C++ string
// node build.mjs driver FILE.cjs  the browser tests
import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const here = fileURLToPath(new URL(".", import.meta.url));
const [what, output] = process.argv.slice(2);
const common = { absWorkingDir: here, bundle: true, logLevel: /** @type {const} */ ("warning") };

/**
 * The licences of the bundled packages ask that their notices go with every copy.
 * @param {string[]} inputs
 */
function notices(inputs) {
  const packages = new Set(inputs.flatMap((path) => /^.*node_modules\/[^/]+/.exec(path) ?? []));
  return [...packages].sort().map((folder) => {
    const licence = readFileSync(resolve(here, folder, "LICENSE"), "utf8").trim();
    return `${folder.replace(/.*\//, "")}\n${licence.replaceAll("--", "- -")}`;
  });
}

async function page() {
  const { outputFiles, metafile } = await build({
    ...common,
    entryPoints: ["src/main.ts"],
    outdir: "out",
    write: false,
    metafile: true,
    minify: true,
    target: "es2022",
  });
  const [script, style] = [".js", ".css"].map(
    (ending) => outputFiles.find((file) => file.path.endsWith(ending))?.text,
  );
  const hash = createHash("sha256").update(`${script}`).digest("base64");
  // No script but this one runs, and nothing is fetched from another place. An export appends its
  // answers, so the page has no end tags.
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-${hash}'; style-src 'unsafe-inline'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>mlbpf</title>
<style>${style}</style>
<script type="module">${script}</script>
<!--\n${notices(Object.keys(metafile.inputs)).join("\n\n")}\n-->
<body>
<noscript>This page needs JavaScript.</noscript>
`;
}

if (what === "page") {
  writeFileSync(
    output,
    `namespace mlbpf {\nextern const char kWebPage[] = R"mlbpf_page(${await page()})mlbpf_page";\n}\n`,
  );
} else {
  await build({
    ...common,
    entryPoints: ["tests/drive.ts"],
    outfile: resolve(output),
    platform: "node",
    packages: "external",
  });
}
