// The page of one process: its graph, and below it the tab that is open.
import type { Change, Moment, Overview, Point, Range, Sites } from "./answers";
import { Branch, TO_CALLEES, TO_CALLERS, WEIGHTS } from "./branches";
import { button, checkbox, type Child, el, note, SearchBox, select, Slot, slowButton } from "./dom";
import { errorsView } from "./errors";
import { flameView } from "./flame";
import { count, counted, signed, size, weightOf } from "./format";
import { Graph } from "./graph";
import { LayoutView } from "./layout";
import { liveCell, lostCell, problemTags, titleOf } from "./machine";
import { source } from "./open_source";
import { matchingSites, sitesView } from "./sites";
import { Failure, NOT_FOUND } from "./source";
import { type Key, state } from "./state";
import { entryView, storyView } from "./story";
import { treesView } from "./trees";

export const TABS = ["sites", "flame", "trees", "layout", "errors"] as const;
type Tab = (typeof TABS)[number];
const TAB_TITLES = ["Sites", "Flame graph", "Callers and callees", "Layout", "Errors"];
const BODY_KEYS: Key[] = [
  "tab",
  "heap",
  "search",
  "empty",
  "sort",
  "site",
  "weight",
  "focus",
  "function",
];

const pairs = (values: readonly string[]) => values.map((one): [string, string] => [one, one]);

function figures(process: Overview, format: typeof size): Child[] {
  const figure = (name: string, value: Child) => el("span", {}, `${name} `, el("b", {}, value));
  return [
    figure("Lost", lostCell(process, format)),
    !!process.possibly_lost_bytes && figure("Possibly lost", format(process.possibly_lost_bytes)),
    figure("Live", liveCell(process, format)),
    figure("RSS", format(process.rss_bytes)),
  ];
}

function heading(process: Overview): Child[] {
  const notes = [process.coverage_reason, process.scan_note].filter(Boolean);
  const { reason } = process.outcome;
  if (reason && !notes.some((known) => reason.endsWith(known))) notes.push(reason);
  const limits = notes.join("; ");
  return [
    el("h1", { title: process.exe }, titleOf(process), ...problemTags(process)),
    ...figures(process, size),
    el("span", {}, process.trend),
    el("span", { class: "faint" }, `Coverage: ${process.coverage}${limits && ` (${limits})`}`),
  ];
}

function rangeLine({ overview, range: [from, to] }: Change, wanted?: Range): Child[] {
  return [
    el("b", {}, `Change from snapshot ${from} to ${to}:`),
    ...figures(overview, signed(size)),
    el("span", {}, counted(overview.errors, "new error")),
    overview.coverage === "sampled" &&
      el("span", {}, "Of samples, only proven losses are compared."),
    wanted &&
      el(
        "b",
        { class: "moved" },
        `The range was moved: the change from ${wanted[0]} to ${wanted[1]} is not kept.`,
      ),
  ];
}

export class ProcessPage {
  private readonly heading = new Slot("bar");
  private readonly story = new Slot();
  /** A link to a tab or a range shows that first. */
  private readonly summary: HTMLDetailsElement = el(
    "details",
    {
      class: "summary",
      open:
        state.get("summary") === "open" ||
        !["summary", "tab", "from"].some((key) => state.get(key as Key)),
      toggle: () => state.setSoon({ summary: this.summary.open ? "open" : "closed" }),
    },
    el("summary", {}, "Summary"),
    this.story.element,
  );
  private readonly graph = new Graph();
  private readonly range = new Slot("bar range");
  private readonly tabs = new Slot("tabs");
  private readonly search = new SearchBox("Search sites");
  private readonly choices = new Slot("bar");
  private readonly pinned = new Slot("pinned");
  private readonly body = new Slot();
  readonly element = el(
    "section",
    {},
    this.heading.element,
    this.summary,
    this.graph.element,
    this.range.element,
    el("div", { class: "bar ruled" }, this.tabs.element, this.search.element, this.choices.element),
    this.pinned.element,
    this.body.element,
  );
  private map?: LayoutView;
  private lastSeen?: number;
  private moved?: { wanted: Range; shown: Range };
  /** The link's id may hold for one trace only. The server's answer gives one that lasts. */
  private id: string;

  constructor(
    readonly linkedId: string,
    private readonly takeSnapshot: (name: string) => Promise<void>,
  ) {
    this.id = linkedId;
  }

  async update(moment: Moment, isCurrent: () => boolean) {
    const whole = await source.sites(this.id, moment.snapshot).catch((failure: Failure) => {
      // The process has ended, so the view stays with the last that was seen of it.
      const ended = failure.status === NOT_FOUND && this.lastSeen !== undefined;
      if (ended && isCurrent() && !state.get("at")) state.set({ at: this.lastSeen });
      this.lastSeen = undefined;
      throw failure;
    });
    if (!isCurrent()) return;
    this.lastSeen = moment.snapshot;
    this.id = whole.overview.id;
    document.title = `${whole.overview.command} – mlbpf`;
    this.heading.show([whole], () => heading(whole.overview));
    this.story.show([whole], () => storyView(whole));
    const tab = state.choice("tab", TABS);
    this.showTabs(tab, whole.overview.errors);
    // The map is of one moment, and needs the room.
    this.graph.element.hidden = tab === "layout";
    this.pinned.element.hidden = tab !== "layout";
    if (tab === "layout") return this.showLayout(whole, moment, isCurrent);
    // A long history takes a while to graph, so the tab asks first and does not wait for it.
    const points = Promise.resolve().then(() =>
      source.series(this.id, moment.snapshot, state.span("zoom")),
    );
    await Promise.all([
      this.showSites(tab, whole, moment, points, isCurrent),
      points.then((list) => isCurrent() && list.length > 0 && this.graph.update(list)),
    ]);
  }

  private showTabs(open: Tab, errors: number) {
    this.search.update();
    this.search.element.hidden = open === "layout" || open === "errors";
    this.tabs.show([open, errors], () =>
      TABS.map((tab, i) =>
        button(
          TAB_TITLES[i] + (tab === "errors" && errors > 0 ? ` (${count(errors)})` : ""),
          () => state.set({ tab }),
          {
            "aria-pressed": String(tab === open),
          },
        ),
      ),
    );
  }

  private heapChoice(heaps: string[]): Child {
    const choose = (heap: string) => state.set({ heap, map: undefined });
    return heaps.length > 1 && select("Heap", pairs(heaps), state.choice("heap", heaps), choose);
  }

  private async showSites(
    tab: Tab,
    whole: Sites,
    moment: Moment,
    points: Promise<Point[]>,
    isCurrent: () => boolean,
  ) {
    const weighs = tab === "flame" || tab === "trees";
    const weight = state.choice("weight", WEIGHTS);
    let [from, to] = [state.number("from"), state.number("to")];
    if (from === undefined && weighs && weight === "grown") from = (await points)[0]?.snapshot;
    to ??= moment.snapshot;
    const wanted: Range | undefined = from !== undefined && from < to ? [from, to] : undefined;
    const change = wanted && (await source.change(this.id, wanted));
    if (!isCurrent()) return;
    if (change && `${change.range}` !== `${wanted}`) {
      this.moved = { wanted, shown: change.range };
      if (state.get("from")) return state.set({ from: change.range[0], to: change.range[1] });
    }
    const moved = `${this.moved?.shown}` === `${change?.range}` ? this.moved?.wanted : undefined;
    this.range.show([change, `${moved}`], () => (change ? rangeLine(change, moved) : []));

    const [shown, isChange] = [change ?? whole, change !== undefined];
    const heaps = [...new Set(["malloc", ...whole.sites.map((site) => site.heap)])];
    const heap = state.choice("heap", heaps);
    const through = state.get("function");
    const hidesEmpty = state.get("empty") === "hidden";
    this.choices.show([tab, heaps.join("\n"), heap, weight, through, hidesEmpty], () => [
      tab !== "errors" && this.heapChoice(heaps),
      tab === "sites" &&
        checkbox("Hide sites with no live bytes", hidesEmpty, (hides) =>
          state.set({ empty: hides ? "hidden" : undefined }),
        ),
      weighs && select("Weight", pairs(WEIGHTS), weight, (value) => state.set({ weight: value })),
      tab === "trees" &&
        through &&
        button("All functions", () => state.set({ function: undefined })),
    ]);

    const width = this.body.element.clientWidth;
    this.body.show(
      [shown, tab === "flame" && width, ...BODY_KEYS.map((key) => state.get(key))],
      () => {
        if (tab === "errors") return errorsView(shown);
        if (shown.overview.coverage === "counters" && shown.sites.length === 0) {
          return [note("It was not traced, so its sites and leaks are unknown.")];
        }
        const sites = matchingSites(shown.sites, heap);
        if (tab === "sites") return sitesView(sites, heap, isChange);
        if (weight === "grown" && !isChange) return [note("Growth needs two snapshots.")];
        if (weight === "lost" && (shown.overview.lost_bytes === null || heap !== "malloc")) {
          return [note("This heap was not scanned, so what is lost is unknown.")];
        }
        const plain = weight === "allocations" ? count : weightOf(heap);
        const format = isChange ? signed(plain) : plain;
        const callees = Branch.root(
          sites,
          weight,
          TO_CALLEES,
          tab === "trees" ? through : undefined,
        );
        if (callees.extent === 0) return [note(`No site that matches counts for “${weight}”.`)];
        if (tab === "flame") return flameView(callees, format, width);
        return treesView(Branch.root(sites, weight, TO_CALLERS, through), callees, format, through);
      },
    );
  }

  /** The blocks are asked for here and nowhere else, so they cost nothing until this tab is open. */
  private async showLayout(
    whole: Sites,
    { blocks_at: at, service }: Moment,
    isCurrent: () => boolean,
  ) {
    const layout = await (at === null ? undefined : source.layout(this.id, at))?.catch(
      (failure) => {
        if (failure instanceof Failure && !failure.lost) return failure.message;
        throw failure;
      },
    );
    if (!isCurrent()) return;
    const heaps = typeof layout === "object" ? layout.heaps : [];
    const names = heaps.map((one) => one.heap);
    const heap = heaps.find((one) => one.heap === state.choice("heap", names));
    const take = () => this.takeSnapshot(`layout-${new Date().toISOString()}`);
    this.range.show([], () => []);
    this.choices.show([layout, heap, service], () => [
      this.heapChoice(names),
      heap && el("span", { class: "faint" }, `The blocks of snapshot ${at}`),
      service && slowButton("Take a snapshot with blocks", take),
    ]);
    const pinned = whole.story?.pinned ?? [];
    this.pinned.show([whole], () => [
      pinned.length > 0 && el("h2", {}, "Sites that pin nearly empty pages"),
      ...pinned.map((entry) => entryView(entry)),
    ]);
    if (typeof layout !== "object" || !heap) {
      const why =
        layout === undefined
          ? "No snapshot holds single blocks up to this one, so there is no map. The final one of a trace does, and so does each named one."
          : typeof layout === "string"
            ? `No map from snapshot ${at}: ${layout}`
            : `No live block was traced in snapshot ${at}.`;
      return this.body.show([why], () => [note(why)]);
    }
    const map = this.map?.heap === heap ? this.map : (this.map = new LayoutView(layout, heap));
    this.body.show([map], () => [map.element]);
    map.draw();
  }
}
