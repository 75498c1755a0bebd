// Scenes in which the caller does something to the service at each "step".
import assert from "node:assert/strict";
import type { Page } from "playwright-core";
import { press, type Scenes, until } from "./browser";

const alert = (page: Page) => page.getByRole("alert", { includeHidden: true });

async function young(page: Page, link: string) {
  await page.goto(link);
  await page.getByText("The service had not looked into any process").waitFor();
  let snapshots = 0;
  page.on("request", (request) => (snapshots += Number(request.method() === "POST")));
  await page.getByRole("button", { name: "Snapshot now" }).dblclick({ delay: 100 });
  await page.getByText("Snapshot 2,").waitFor();
  assert.equal(snapshots, 1);
}

/** The service is stopped, is killed, comes back, and comes back with another token. */
async function troubles(page: Page, link: string) {
  const says = (text: RegExp) => alert(page).getByText(text).waitFor();
  await page.goto(`${link}&every=1`);
  await page.getByRole("button", { name: "Snapshot now" }).waitFor();
  console.log("step");
  await says(/^Connection lost: the service on .* did not answer/);
  const pressed = page.waitForResponse(/snapshots/);
  await press(page, "Snapshot now");
  console.log("step");
  assert.equal((await pressed).status(), 503);
  console.log("step");
  await until("the error to clear", () => alert(page).isHidden());
  console.log("step");
  await says(/the service on .* refuses the token of --token-file/);
  await page.goto(`${link}é€`);
  await says(/this link's token is missing or wrong/);
}

export const SERVICE_SCENES: Scenes = { young, troubles };
