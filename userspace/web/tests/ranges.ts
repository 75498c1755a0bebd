// Scenes about ranges and exports, on the history that tests/browser/page_test.cc makes.
import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { press, row, type Scenes, stateOf, until } from "./browser";

const label = (page: Page) => page.getByText(/^Change from snapshot/);

/** For each "FROM-TO" it prints the range that is shown, and the total of each tab. */
async function totals(page: Page, link: string, ranges: string) {
  const shown = [];
  for (const [from, to] of ranges.split(" ").map((range) => range.split("-"))) {
    await page.goto("about:blank");
    await page.goto(`${link}&from=${from}&to=${to}`);
    const [, ...ends] = /(\d+) to (\d+)/.exec(await label(page).innerText()) ?? [];
    assert.deepEqual([stateOf(page, "from"), stateOf(page, "to")], ends);
    const [lost, live] = ["Lost", "Live"].map((name) =>
      page.locator(`.range span:text("${name}") b`).first(),
    );
    const sums = [await live.innerText()];
    for (const [tab, drawn] of [
      ["Sites", ".rows"],
      ["Flame graph", ".flame"],
      ["Callers and", ".tree"],
    ]) {
      await press(page, tab);
      await page.locator(drawn).first().waitFor();
      sums.push((await page.locator(".total").innerText()).split(" in all")[0]);
    }
    shown.push({
      ends,
      moved: await page.locator(".moved").isVisible(),
      sums,
      lost: await lost.innerText(),
    });
  }
  console.log(JSON.stringify(shown));
}

async function shrinking(page: Page, link: string) {
  await page.goto(`${link}&from=1&to=9&tab=flame`);
  await page.locator('g.frame[name*="drain_pool"]').hover();
  await page
    .locator(".pointed")
    .getByText(/drain_pool.*: -\d/)
    .waitFor();
  await press(page, "Callers and callees");
  await page.locator("summary", { hasText: /-[\d.]+ .iBdrain_pool/ }).waitFor();
}

/** Saves the view of a range, opens that file, and does the same again from there. */
async function saved(page: Page, link: string, folder: string) {
  await page.goto(link);
  await page.getByRole("heading", { name: "billing (pid 4242)" }).waitFor();
  await page.getByLabel("Diff from").selectOption({ index: 3 });
  await press(page, "Flame graph");
  await label(page).waitFor();
  await page.locator(".flame").waitFor();
  const figures = (one: Page) => one.locator(".range, .total").allInnerTexts();
  let from = page;
  for (const file of [`${folder}/first.html`, `${folder}/second.html`]) {
    const [download] = await Promise.all([
      from.waitForEvent("download"),
      press(from, "Export view"),
    ]);
    await download.saveAs(file);
    from = await page.context().newPage();
    await from.goto(`file://${file}`);
    await from.locator(".flame").waitFor();
    assert.deepEqual(await figures(from), await figures(page));
  }
}

async function lists(page: Page, link: string) {
  const range = (text: string) => page.getByText(`Change from snapshot ${text}:`).waitFor();
  await page.goto(`${link}&from=2&to=4`);
  await page.getByLabel("Diff from").selectOption("6");
  await range("6 to 10");
  await page.getByLabel("to", { exact: true }).selectOption("3");
  await range("1 to 3");
}

/** Snapshots 3 to 5 are gone. */
async function thinned(page: Page, link: string) {
  await page.goto(`${link}&at=5`);
  await page.getByRole("alert").getByText("Snapshot 5 is not in the history").waitFor();
  await press(page, "Open snapshot 6");
  await row(page, "fill_cache").waitFor();
  await page.getByText("Paused at snapshot 6").waitFor();
  await until("no alert", () => page.getByRole("alert", { includeHidden: true }).isHidden());
}

export const RANGE_SCENES: Scenes = { totals, shrinking, saved, lists, thinned };
