// Starts the Chromium on PATH, and what the scenes share.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium, type Locator, type Page } from "playwright-core";

const TIMEOUT_MS = 90_000;

export type Scenes = Record<string, (page: Page, link: string, argument: string) => Promise<void>>;

/** Fails on a script's error, a dialog, or a request to any place but the link's own. */
export async function withPage(link: string, scene: (page: Page) => Promise<void>) {
  const executablePath = (process.env.PATH ?? "")
    .split(delimiter)
    .map((folder) => join(folder, "chromium"))
    .find(existsSync);
  assert(executablePath, "chromium is not on PATH");
  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic"],
  });
  const faults: string[] = [];
  try {
    const offline = link.startsWith("file:");
    const context = await browser.newContext({ viewport: { width: 1200, height: 760 }, offline });
    context.setDefaultTimeout(TIMEOUT_MS);
    const page = await context.newPage();
    const home = link.split("#")[0];
    page.on("pageerror", (error) => faults.push(String(error)));
    page.on("dialog", (dialog) => (faults.push(`dialog: ${dialog.message()}`), dialog.dismiss()));
    page.on("request", (request) => request.url().startsWith(home) || faults.push(request.url()));
    page.on("console", (line) => /Content Security/.test(line.text()) && faults.push(line.text()));
    await scene(page).catch(async (error) => {
      console.error(faults, page.url(), await page.locator("body").innerText());
      throw error;
    });
  } finally {
    await browser.close();
  }
  assert.deepEqual(faults, []);
}

export const row = (page: Page, text: string) => page.locator("tr[data-key]", { hasText: text });
export const press = (page: Page, name: string) =>
  page.getByRole("button", { name }).first().click();
export const stateOf = (page: Page, key: string) =>
  new URLSearchParams(page.url().split("#")[1]).get(key);

export async function until(what: string, condition: () => Promise<unknown> | unknown) {
  for (const deadline = Date.now() + TIMEOUT_MS; !(await condition());) {
    assert(Date.now() < deadline, `timed out: ${what}`);
    await new Promise((resume) => setTimeout(resume, 50));
  }
}

export async function boxOf(locator: Locator) {
  await locator.scrollIntoViewIfNeeded();
  const box = await locator.boundingBox();
  assert(box);
  return box;
}

/** Between two shares of the graph's width. */
export async function dragOverGraph(page: Page, from: number, to: number) {
  const box = await boxOf(page.locator(".u-over"));
  await page.mouse.move(box.x + from * box.width, box.y + 50);
  await page.mouse.down();
  await page.mouse.move(box.x + to * box.width, box.y + 50, { steps: 4 });
  await page.mouse.up();
}

/** How many pixels of a canvas have one of the theme's colours, and where the middle one is. */
export function pixelsOf(canvas: Locator, name: string, tolerance = 0) {
  return canvas.evaluate(
    (element: HTMLCanvasElement, { name, tolerance }) => {
      const hex = getComputedStyle(element).getPropertyValue(`--${name}`).trim();
      const wanted = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
      const { width, height } = element;
      const data = element.getContext("2d")?.getImageData(0, 0, width, height).data ?? [];
      const found: number[] = [];
      const near = (at: number, i: number) => Math.abs(data[at + i] - wanted[i]) <= tolerance;
      for (let at = 0; at < data.length; at += 4) {
        const matches = near(at, 0) && near(at, 1) && near(at, 2);
        if (matches && data[at + 3] > 0) found.push(at / 4);
      }
      const middle = found[found.length >> 1];
      return { count: found.length, x: middle % width, y: Math.floor(middle / width) };
    },
    { name, tolerance },
  );
}

/** With MLBPF_SCREENSHOTS=FOLDER, the scenes leave a picture of each view there. */
export async function screenshot(page: Page, name: string) {
  const folder = process.env.MLBPF_SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`) });
}
