// Scenes about single views, on the history that tests/browser/page_test.cc makes.
import assert from "node:assert/strict";
import type { Locator, Page } from "playwright-core";
import { boxOf, press, row, type Scenes, screenshot, until } from "./browser";

async function assertInView(page: Page, part: Locator) {
  const [box, view] = [await part.boundingBox(), page.viewportSize()];
  assert(box && view && box.y >= 0 && box.y + box.height <= view.height + 1, JSON.stringify(box));
}

async function summary(page: Page, link: string) {
  await page.goto(link);
  const bar = page.getByLabel("Where the memory is");
  await bar.getByText("30 MiB free in the allocator").waitFor();
  await screenshot(page, "summary");
  const parts = ["Findings", "Types", "Holders"].map((name) =>
    page.getByLabel(name, { exact: true }),
  );
  for (const part of [bar, ...parts]) await assertInView(page, part);
  const [findings, types, holders] = parts;
  await findings.getByText("at lose_invoice").click();
  await findings.locator(".stack").getByText("close_month").waitFor();
  await types.getByText("billing::Voucher").click();
  await types.locator(".stack").getByText("lose_invoice").waitFor();

  const tiles = page.getByLabel("Treemap of holders").getByRole("button");
  const areas: number[] = [];
  for (const tile of await tiles.all()) {
    const { width, height } = await boxOf(tile);
    areas.push(width * height);
  }
  assert.deepEqual(
    areas.map((area) => Math.round((10 * area) / areas[2])),
    [60, 30, 10],
  );
  await tiles.getByText("g_cache").click();
  await holders.locator(".stack").getByText("fill_cache").waitFor();
}

async function pinned(page: Page, link: string) {
  await page.goto(`${link}&tab=layout&at=9`);
  await page.getByText(/^8.0 MiB of pages pinned by .* from fill_cache/).click();
  await page.locator(".pinned .stack").getByText("main").waitFor();
}

async function sparse(page: Page, link: string) {
  await page.goto(`${link}&tab=layout`);
  const box = await boxOf(page.locator("canvas.map"));
  const side = page.getByLabel("Block", { exact: true });
  const point = (share: number) =>
    page.mouse.move(box.x + box.width / 2, box.y + share * box.height);
  await point(0.3);
  await side.getByText(/^Gap of/).waitFor();
  await side.getByText("fill_cache").waitFor();
  await page.mouse.down();
  await page.mouse.up();
  await side.getByText("It is held").waitFor();
  const held = await side.innerText();
  await point(0.8);
  assert.equal(await side.innerText(), held);
  await page.mouse.down();
  await page.mouse.up();
  await until(
    "another block",
    async () => (await side.innerText()).split("\n")[0] !== held.split("\n")[0],
  );
}

async function ranking(page: Page, link: string) {
  await page.goto(link);
  await row(page, "cache").waitFor();
  assert.deepEqual(await page.locator("tr[data-key] td b").allInnerTexts(), ["billing", "cache"]);
}

async function errors(page: Page, link: string) {
  await page.goto(`${link}&tab=errors&search=nothing`);
  const stacks = (kind: string) =>
    page.locator(".error", { hasText: kind }).locator(".stacks > div");
  await stacks("OVERFLOW").first().waitFor();
  assert.deepEqual(await stacks("OVERFLOW").locator("h3").allInnerTexts(), [
    "Allocated",
    "Noticed",
  ]);
  const borders = await stacks("DOUBLE FREE").evaluateAll((all) =>
    all.map((one) => getComputedStyle(one).borderLeftWidth),
  );
  assert.deepEqual(borders, ["1px", "1px", "1px"]);
  await stacks("DOUBLE FREE").getByText("cancel_job").waitFor();
  assert.equal(await page.getByRole("button", { name: "cancel_job" }).count(), 0);
  // All the blocks of this one have been freed.
  await press(page, "open_job");
  await page.getByLabel("Callers of open_job").getByText("main").waitFor();
}

async function narrow(page: Page, link: string) {
  await page.setViewportSize({ width: 900, height: 600 });
  await page.goto(`${link}&tab=layout`);
  const map = page.locator("canvas.map");
  await map.evaluate((canvas) => canvas.scrollIntoView({ block: "start" }));
  await map.hover({ position: { x: 400, y: 100 } });
  await assertInView(page, page.getByLabel("Block", { exact: true }).getByText("fill_cache"));
  await press(page, "Flame graph");
  await page.locator('g.frame[name="main"]').hover();
  await assertInView(page, page.locator(".pointed").getByText("main"));
  const flame = await page.locator(".flame").boundingBox();
  assert(flame && flame.y + flame.height > 600, "the flame graph is not tall enough for this test");
}

/** `amounts` is how the commands write the live bytes of the sites called round_*. */
async function table(page: Page, link: string, amounts: string) {
  await page.goto(link);
  await page.locator("span", { hasText: "Possibly lost" }).getByText("4.0 KiB").waitFor();
  await row(page, "open_job").waitFor();
  await page.getByLabel("Hide sites with no live bytes").check();
  await row(page, "open_job").waitFor({ state: "detached" });
  await page.getByLabel("Search sites").fill("round_ ");
  await row(page, "fill_cache").waitFor({ state: "detached" });
  const live = await row(page, "round_").locator("td:nth-child(3)").allInnerTexts();
  assert.equal(live.join(), amounts);

  await page.getByLabel("Search sites").fill("handle<");
  const stack = page.getByLabel("Chosen site");
  await stack.getByText("(2 library frames)").waitFor();
  assert((await stack.locator("code").first().innerText()).length <= 60);
  await stack.getByRole("button", { name: "std::outer" }).click();
  await stack.getByText("std::inner").waitFor();
}

export const DETAIL_SCENES: Scenes = { summary, pinned, sparse, ranking, errors, narrow, table };
