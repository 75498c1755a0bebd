// drive SCENE LINK [ARGUMENT]: plays one scene. Those of this file are on the view of
// tests/programs/web/billing.cc. What only the caller can judge goes to standard output.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Page } from "playwright-core";
import {
  boxOf,
  dragOverGraph,
  pixelsOf,
  press,
  row,
  type Scenes,
  screenshot,
  stateOf,
  until,
  withPage,
} from "./browser";
import { useEveryControl } from "./controls";
import { DETAIL_SCENES } from "./details";
import { RANGE_SCENES } from "./ranges";
import { SERVICE_SCENES } from "./service";

async function pointAtLostBlock(page: Page) {
  const map = page.locator("canvas.map");
  const box = await boxOf(map);
  const lost = await pixelsOf(map, "bad");
  assert(lost.count > 0, "the map shows no lost block");
  await page.mouse.move(box.x + lost.x + 0.5, box.y + lost.y);
  return page.getByLabel("Block", { exact: true });
}

/** From the list of processes to the leaking line, which is at `place`, and to its blocks. */
async function hunt(page: Page, link: string, place: string) {
  const asked: string[] = [];
  page.on("request", (request) => asked.push(request.url()));
  await page.goto(link);
  const first = page.locator("tr[data-key]").first();
  await first.filter({ hasText: /^billingleak/ }).waitFor();
  await page.locator(".findings li", { hasText: `draft_invoice() (${place})` }).waitFor();
  await screenshot(page, "machine");
  await row(page, "billingleak").click();

  await page.getByLabel("Diff from").locator("option").nth(6).waitFor({ state: "attached" });
  await dragOverGraph(page, 0.4, 0.8);
  await page.getByText(/Change from snapshot \d+ to \d+/).waitFor();
  const leak = row(page, "draft_invoice");
  await leak.click();
  const stack = await page.getByLabel("Chosen site").locator("li").allTextContents();
  assert.equal(stack[0], `billing::draft_invoice()${place}`);
  assert.match(stack[1], /^billing::close_month\(\)/);
  const blocks = Number((await leak.locator("td").nth(3).innerText()).replaceAll(",", ""));
  console.log(JSON.stringify({ from: stateOf(page, "from"), to: stateOf(page, "to"), blocks }));
  await screenshot(page, "sites");

  assert(
    !asked.some((url) => url.includes("/view/layout")),
    "the layout was made before it was open",
  );
  await press(page, "Layout");
  await page.getByText(/The blocks of snapshot|No snapshot holds single blocks/).waitFor();
  if (!(await page.locator("canvas.map").count())) await press(page, "Take a snapshot with blocks");
  const block = await pointAtLostBlock(page);
  await block.getByText(place).waitFor();
  assert.match(await block.innerText(), /^1\.2 KiB at 0x[0-9a-f]+\s+definitely lost/);
  await screenshot(page, "layout");
}

/** The names are those that billing.cc has when it is given one. */
async function names(page: Page, link: string, command: string) {
  const call = "</script><img src=x onerror=alert(2)>'\\x1b[31m\\xff";
  const file = '<b onclick="alert(3)">\\x0a\\x1b[2J\\xfe.cc:2';
  const shows = async (where: string, ...texts: string[]) => {
    for (const text of texts) await page.locator(where, { hasText: text }).first().waitFor();
    assert.equal(await page.locator("img, [onclick], [onerror], main script, main u").count(), 0);
  };
  await page.goto(link);
  await shows(".findings", command, call, file);
  await row(page, command).click();
  await shows("h1", command);
  await shows("tbody", call, file);
  await shows(".stack", call, file);
  assert(String(await page.title()).startsWith(command));
  await press(page, "Flame graph");
  await shows(".d3-flame-graph-label", call);
  await page.locator("g.frame", { hasText: call }).hover();
  await shows(".flame + .note", call, file);
  await press(page, "Callers and callees");
  await shows(".tree", call, file);
  await press(page, "Layout");
  await page.locator("canvas.map").focus();
  await until("a block of that function", async () => {
    await page.keyboard.press("n");
    return (await page.getByLabel("Block", { exact: true }).innerText()).includes(file);
  });
  await shows(".stack", call, file);
}

/** The caller stops the service at the first "step", and starts it again at the second. */
async function reconnect(page: Page, link: string) {
  const alert = page.getByRole("alert");
  const newest = async () =>
    Number(/Snapshot (\d+)/.exec(await page.locator(".when").innerText())?.[1]);
  const recovers = async () => {
    const before = await newest();
    await alert.waitFor({ state: "hidden" });
    await until("a newer snapshot", async () => (await newest()) > before);
  };
  await page.goto(`${link}&every=1`);
  await row(page, "billing").waitFor();

  await press(page, "Pause");
  await until("a pause", () => stateOf(page, "at"));
  for (let i = 0; i < 2; ++i) await page.waitForResponse(/view\/moment\?at=/);
  await page.getByText(`Paused at snapshot ${stateOf(page, "at")},`).waitFor();
  const paused = Number(stateOf(page, "at"));
  await page.keyboard.press("p");
  await until("it to resume", async () => (await newest()) > paused);
  await page.getByLabel("Refresh").selectOption("60");
  const slow = await newest();
  await press(page, "Snapshot now");
  await until("that snapshot", async () => (await newest()) > slow);
  await page.getByLabel("Refresh").selectOption("1");

  console.log("step");
  await alert.getByText(/Connection lost: .*service.*Reconnecting/).waitFor();
  await screenshot(page, "lost");
  console.log("step");
  await recovers();

  await page.context().setOffline(true);
  await alert.getByText("Connection lost: mlbpf web does not answer").waitFor();
  await page.context().setOffline(false);
  await recovers();
}

/** The worker has lost 50 KiB. After the "step" a new service sees it lose 20 KiB. */
async function follow(page: Page, link: string) {
  const shows = (amount: string) => row(page, "lose_batch").filter({ hasText: amount }).waitFor();
  await page.goto(`${link}&every=1`);
  await row(page, "workerleak").click();
  await shows("50 KiB");
  const saved = page.url();
  console.log("step");
  await shows("20 KiB");
  await page.goto("about:blank");
  await page.goto(saved);
  await shows("20 KiB");
}

/** The program is tests/programs/budget/large_server.c, whose large leak is at `place`. */
async function story(page: Page, link: string, place: string) {
  await page.goto(`${link}&every=1`);
  await row(page, "large_server").first().click();
  const lines = page.locator(".story p");
  await lines.filter({ hasText: `likely from lose_large (${place})` }).waitFor();
  assert.match(await lines.first().innerText(), /^GREW .* MiB lost, .* unexplained/);
  await screenshot(page, "story");
}

/** The page says that its token is wrong, and one of another origin gets nothing with the right one. */
async function strangers(page: Page, link: string) {
  const [home, token] = link.split("#token=");
  await page.goto(`${home}#token=wrong`);
  await page.getByRole("alert").getByText("token is missing or wrong").waitFor();
  assert.equal(await page.locator("tr[data-key]").count(), 0);

  const server = createServer((_, response) => response.end("<title>other</title>"));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const other = await page.context().newPage();
  await other.goto(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
  const tryRoutes = ({ home, token }: { home: string; token: string }) => {
    const headers = { Authorization: `Bearer ${token}` };
    const outcome = (route: string, options: RequestInit) =>
      fetch(`${home}api/v1/${route}`, options).then(
        (response) => response.status,
        () => 0,
      );
    return Promise.all([
      outcome("view/machine", { headers }),
      outcome("snapshots?name=forged", { method: "POST", headers }),
      outcome("snapshots?name=forged", { method: "POST", mode: "no-cors", headers }),
    ]);
  };
  assert.deepEqual(await other.evaluate(tryRoutes, { home, token }), [0, 0, 0]);
  await other.close();
  await page.goto("about:blank");
}

/** Seconds from opening a link until the view is painted, each in a page of its own. */
async function time(page: Page, link: string, selector: string) {
  await page.goto("about:blank");
  await page.goto(link, { waitUntil: "commit" });
  const seconds = await page.evaluate(async (selector) => {
    do await new Promise(requestAnimationFrame);
    while (!document.querySelector(selector));
    await new Promise(requestAnimationFrame);
    return performance.now() / 1000;
  }, selector);
  assert(await page.getByRole("alert", { includeHidden: true }).isHidden());
  console.log(JSON.stringify({ seconds, text: await page.locator("main").innerText() }));
}

const SCENES: Scenes = {
  ...DETAIL_SCENES,
  ...RANGE_SCENES,
  ...SERVICE_SCENES,
  hunt,
  names,
  reconnect,
  follow,
  story,
  time,
  controls: useEveryControl,
  remote: async (page, link, place) => {
    await strangers(page, link);
    await hunt(page, link, place);
  },
};

const [scene, link, argument] = process.argv.slice(2);
withPage(link, (page) => SCENES[scene](page, link, argument)).catch((error) => {
  console.error(error);
  process.exit(1);
});
