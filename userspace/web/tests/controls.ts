// Every view and control, on a history of billing.cc from which some snapshots are missing.
import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { boxOf, dragOverGraph, pixelsOf, press, row, screenshot, stateOf, until } from "./browser";

const span = (page: Page, key: string) => (stateOf(page, key) ?? "").split("-").map(Number);
const length = (page: Page, key: string) => span(page, key)[1] - span(page, key)[0];

async function graph(page: Page) {
  const paintHatching = (colour: string) =>
    page.evaluate((value) => document.documentElement.style.setProperty("--hatch", value), colour);
  const hatched = async () => (await pixelsOf(page.locator(".graph canvas"), "hatch", 4)).count;
  // The theme's grey also appears where the edge of the RSS line lies on a grid line.
  await paintHatching("#ff00ff");
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.getByText("thinned history").waitFor();
  await until("the hatching", async () => (await hatched()) > 100);
  assert.deepEqual(await page.locator(".u-label").allTextContents(), [
    "Time",
    "RSS",
    "malloc",
    "lost",
  ]);

  const box = await boxOf(page.locator(".u-over"));
  await page.mouse.move(box.x + box.width - 1, box.y + 50);
  await page.mouse.wheel(0, -100);
  await until("a zoom", () => stateOf(page, "zoom"));
  const [start] = span(page, "zoom");
  await page.keyboard.down("Shift");
  await dragOverGraph(page, 0.4, 0.5);
  await page.keyboard.up("Shift");
  await until("a pan", () => span(page, "zoom")[0] < start);
  assert.equal(stateOf(page, "from"), null);

  // The last step is whole, so nothing there is hatched.
  await page.locator(".graph").focus();
  await page.keyboard.type("+++++");
  await page.locator(".graph").evaluate((area) => {
    for (let i = 0; i < 160; ++i)
      area.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight" }));
  });
  await until("no hatching", async () => (await hatched()) === 0);
  await paintHatching("");
  await page.keyboard.press("0");
  await until("the whole graph", () => !stateOf(page, "zoom"));
}

async function sites(page: Page) {
  const first = page.locator("tr[data-key]").first();
  await first.getByText("draft_invoice").waitFor();
  await press(page, "Frees");
  await first.getByText("parse_order").waitFor();
  await press(page, "Frees");
  await page.locator("tr[data-key]").last().getByText("parse_order").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("CLOSE_month");
  await until("one site", async () => (await page.locator("tr[data-key]").count()) === 1);
  await first.getByText("draft_invoice").waitFor();
  await page.getByLabel("Search sites").fill("");
  await page.keyboard.press("Escape");
}

async function flames(page: Page) {
  await page.keyboard.press("2");
  const frame = (name: string) => page.locator(`g.frame[name*="${name}"]`);
  const shows = async (weight: string, present: string, absent: string) => {
    await page.getByLabel("Weight").selectOption(weight);
    await frame(absent).waitFor({ state: "detached" });
    await frame(present).waitFor();
    await page
      .locator(".d3-flame-graph-label", { hasText: present })
      .waitFor({ state: "attached" });
    await screenshot(page, `flame-${weight}`);
  };
  await shows("lost", "draft_invoice", "remember_rate");
  await shows("allocations", "parse_order", "no such function");
  await shows("grown", "remember_rate", "parse_order");
  await shows("live", "open_session", "parse_order");
  await frame("close_month").click();
  await frame("open_session").waitFor({ state: "detached" });
}

async function trees(page: Page) {
  await press(page, "Sites");
  await row(page, "draft_invoice").click();
  await press(page, "billing::handle_request");
  await page.getByLabel("Callers of billing::handle_request").getByText("main").waitFor();
  const callees = page.getByLabel("Callees of billing::handle_request");
  assert.equal(await callees.getByText("draft_invoice").count(), 0);
  await callees.getByText("close_month").click();
  await callees.getByText("draft_invoice").waitFor();
  await screenshot(page, "trees");
}

async function layout(page: Page) {
  await press(page, "Layout");
  const map = page.locator("canvas.map");
  const box = await boxOf(map);
  await page.mouse.move(box.x + 300, box.y + 200);
  await page.mouse.wheel(0, -100);
  await until("a zoom", () => stateOf(page, "map"));
  const half = length(page, "map");
  await map.focus();
  await page.keyboard.type("++++");
  await until("a closer zoom", () => length(page, "map") < 0.1 * half);
  await until("a gap under the pointer", async () => {
    const { x, y } = await pixelsOf(map, "gap");
    await page.mouse.move(box.x + x + 0.5, box.y + y);
    return page.getByText(/^Gap of \d/).count();
  });
  await page.keyboard.press("n");
  await page.getByLabel("Block", { exact: true }).getByText("definitely lost").waitFor();
}

async function errors(page: Page) {
  await press(page, "Errors");
  const columns = page
    .locator(".error", { hasText: "DOUBLE FREE 72 bytes" })
    .locator(".columns > div");
  await columns.first().waitFor();
  const texts = await columns.allTextContents();
  assert.match(
    texts.join("\n"),
    /^Freed again\S*cancel_job.*\nFirst freed\S*finish_job.*\nAllocated\S*open_job/,
  );
  const [left, right] = [await boxOf(columns.first()), await boxOf(columns.last())];
  assert(left.y === right.y && left.x + left.width < right.x, "the stacks are not side by side");
  await screenshot(page, "errors");
}

async function linksAndThemes(page: Page) {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.keyboard.press("t");
  const dark = await background();
  assert.notEqual(dark, light);
  await press(page, "Sites");
  await dragOverGraph(page, 0.1, 0.9);
  await page.getByText("Change from snapshot").waitFor();
  await row(page, "remember_rate").click();
  await page.getByLabel("Chosen site").getByText("remember_rate").waitFor();
  await screenshot(page, "dark");

  const other = await page.context().newPage();
  await other.goto(page.url());
  const text = (one: Page) => one.locator("main").innerText();
  await until("the same view", async () => (await text(other)) === (await text(page)));
  assert.equal(await other.evaluate(() => getComputedStyle(document.body).backgroundColor), dark);
  await other.close();

  await page.keyboard.press("Escape");
  await page.getByText("Change from snapshot").waitFor({ state: "detached" });
  await page.keyboard.press("Escape");
  await page.getByRole("heading", { name: "Processes" }).waitFor();
}

export async function useEveryControl(page: Page, link: string) {
  await page.goto(link);
  await row(page, "billing").waitFor();
  for (const part of [graph, sites, flames, trees, layout, errors, linksAndThemes])
    await part(page);
}
