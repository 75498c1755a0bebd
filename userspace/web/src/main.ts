// The frame around the pages: refreshing, the controls on top, and the keyboard.
import type { Moment } from "./answers";
import { button, type Child, el, select, Slot, slowButton } from "./dom";
import { time } from "./format";
import { MachinePage } from "./machine";
import { source } from "./open_source";
import { ProcessPage, TABS } from "./process";
import { saveView } from "./save_view";
import { Failure, NOT_FOUND } from "./source";
import { state } from "./state";
import { stepThroughRows } from "./table";
import "./style.css";

const RATES = ["2", "1", "5", "15", "60"]; // In seconds. The first is the default.
const RETRY_MS = 1000;
const KEYS = [
  ["j k", "Next and previous row; Enter opens it"],
  ["/", "Search"],
  ["1 to 5", "The tabs of a process"],
  ["Esc", "Clear the range, or go back to the processes"],
  ["p", "Pause or resume"],
  ["t", "Light or dark"],
  ["+ - 0", "On the graph or the map: zoom in, out, to the whole"],
  ["arrows", "On the graph: pan. On the map: step through blocks, and pan"],
  ["n", "On the map: the next lost block"],
  ["?", "This list"],
];

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
const theme = () =>
  state.choice("theme", prefersDark.matches ? ["dark", "light"] : ["light", "dark"]);
const switchTheme = () => state.set({ theme: theme() === "dark" ? "light" : "dark" });

const home = el("a", { class: "home" }, "mlbpf");
const when = el("span", { class: "when" });
const controls = new Slot("bar");
const alert = el("p", { class: "alert", role: "alert", hidden: true });
const main = el("main");
const help = el(
  "dialog",
  { "aria-label": "Keys", click: () => help.close() },
  el("dl", {}, ...KEYS.flatMap(([key, what]) => [el("dt", {}, key), el("dd", {}, what)])),
);

const machinePage = new MachinePage();
let processPage: ProcessPage | undefined;
let moment: Moment | undefined;
let momentAsked: string | undefined;
let turn = 0;
let timer: number | undefined;
/** It stays until there is another snapshot or the server is back. A refresh would clear it unread. */
let refusal: { text: string; snapshot?: number } | undefined;
let alerted = "";

function showAlert(text: string, offer?: Child) {
  alert.hidden = !text;
  if (alerted !== text) alert.replaceChildren(text, offer || "");
  alerted = text;
}

function togglePause() {
  if (source.live) state.set({ at: state.get("at") ? undefined : moment?.snapshot });
}

async function attempt(lead: string, work: () => Promise<void>) {
  refusal = undefined;
  try {
    await work();
  } catch (failure) {
    refusal = { text: `${lead}: ${(failure as Error).message}`, snapshot: moment?.snapshot };
  }
  await refresh(true);
}

const takeSnapshot = (name: string) =>
  attempt("No snapshot was taken", async () => {
    await source.takeSnapshot(name);
    state.set({ at: undefined });
  });

const exportView = () =>
  attempt("No file was made", async () => moment && saveView(moment.snapshot));

/** The text of an alert, and perhaps a way out. */
async function explain(failure: Error): Promise<[string, Child?]> {
  const status = failure instanceof Failure && failure.status;
  if (failure instanceof Failure && failure.lost) {
    return [`Connection lost: ${failure.message}. Reconnecting…`];
  }
  const at = state.number("at");
  const nearest = status === NOT_FOUND && at ? await source.nearest(at).catch(() => at) : at;
  if (nearest === at) return [`Cannot show this: ${failure.message}`];
  return [
    `Snapshot ${at} is not in the history. The nearest is ${nearest}. `,
    button(`Open snapshot ${nearest}`, () => state.set({ at: nearest })),
  ];
}

function showFrame() {
  document.documentElement.dataset.theme = theme();
  home.href = state.pageLink({});
  const paused = state.get("at") !== undefined;
  if (moment) {
    const name = moment.name && ` “${moment.name}”`;
    when.textContent = `${paused ? "Paused at snapshot" : "Snapshot"} ${moment.snapshot}${name}, ${time(moment.time)}`;
  }
  const rate = state.choice("every", RATES);
  const rates = [...RATES]
    .sort((a, b) => +a - +b)
    .map((one): [string, string] => [one, `${one} s`]);
  controls.show([paused, rate, theme(), moment?.service], () => [
    moment?.service && slowButton("Snapshot now", () => takeSnapshot("")),
    source.live && button(paused ? "Resume" : "Pause", togglePause, { "data-key": "pause" }),
    source.live && select("Refresh", rates, rate, (every) => state.set({ every })),
    slowButton("Export view", exportView),
    button(theme() === "dark" ? "Light" : "Dark", switchTheme, { "data-key": "theme" }),
    button("Keys", () => help.showModal()),
  ]);
}

function currentPage() {
  const id = state.get("process");
  if (id === undefined) return machinePage;
  if (processPage?.linkedId !== id) processPage = new ProcessPage(id, takeSnapshot);
  return processPage;
}

/** Draws the page for the state. Of overlapping calls, only the last has its way. */
async function refresh(askForUpdates: boolean) {
  const mine = ++turn;
  const isCurrent = () => mine === turn;
  clearTimeout(timer);
  showFrame();
  const page = currentPage();
  if (main.firstChild !== page.element) main.replaceChildren(page.element);
  main.setAttribute("aria-busy", "true");
  let wait = 1000 * Number(state.choice("every", RATES));
  try {
    const at = state.get("at");
    if (askForUpdates || !moment || at !== momentAsked || main.classList.contains("stale")) {
      const newest = await source.moment(at);
      if (!isCurrent()) return;
      [moment, momentAsked] = [newest, at];
      showFrame();
    }
    await page.update(moment, isCurrent);
    if (!isCurrent()) return;
    if (main.classList.contains("stale") || refusal?.snapshot !== moment.snapshot)
      refusal = undefined;
    showAlert(refusal?.text ?? "");
    main.classList.remove("stale");
  } catch (failure) {
    const explanation = await explain(failure as Error);
    if (!isCurrent()) return;
    showAlert(...explanation);
    main.classList.add("stale");
    if (failure instanceof Failure && failure.lost) wait = RETRY_MS;
  }
  main.removeAttribute("aria-busy");
  if (source.live) timer = window.setTimeout(() => refresh(true), wait);
}

function onKey(event: KeyboardEvent) {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || help.open) return;
  if (
    (target instanceof HTMLInputElement && target.type === "search") ||
    target instanceof HTMLSelectElement
  ) {
    if (key === "Escape" || (key === "Enter" && target instanceof HTMLInputElement)) target.blur();
    return;
  }
  const onRow = target instanceof HTMLTableRowElement;
  const tab = state.get("process") && TABS[Number(key) - 1];
  if (tab) state.set({ tab });
  else if (key === "j" || (onRow && key === "ArrowDown")) stepThroughRows(1);
  else if (key === "k" || (onRow && key === "ArrowUp")) stepThroughRows(-1);
  else if (key === "/") main.querySelector<HTMLElement>("[type=search]")?.focus();
  else if (key === "p") togglePause();
  else if (key === "t") switchTheme();
  else if (key === "?") help.showModal();
  else if (key === "Escape" && state.get("from")) state.set({ from: undefined, to: undefined });
  else if (key === "Escape") location.hash = state.pageLink({});
  else return;
  event.preventDefault();
}

document.body.append(
  el("header", { class: "bar" }, home, when, controls.element),
  alert,
  main,
  help,
);
state.onChange = () => refresh(false);
addEventListener("resize", () => refresh(false));
prefersDark.addEventListener("change", () => refresh(false));
addEventListener("keydown", onKey);
void refresh(true);
