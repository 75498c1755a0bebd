// The page of one process: its graph, and below it the tab that is open.
import type { Moment, Overview, Point, Sites } from "./answers";
import { Branch, TO_CALLEES, TO_CALLERS, WEIGHTS } from "./branches";
import { button, type Child, el, note, SearchBox, select, Slot } from "./dom";
import { errorsView } from "./errors";
import { flameView } from "./flame";
import { count, counted, signed, size, weightOf } from "./format";
import { Graph } from "./graph";
import { LayoutView } from "./layout";
import { liveCell, lostCell, problemTags } from "./machine";
import { matchingSites, sitesView } from "./sites";
import { Failure, NOT_FOUND, source } from "./source";
import { type Key, state } from "./state";
import { treesView } from "./trees";

export const TABS = ["sites", "flame", "trees", "layout", "errors"] as const;
type Tab = (typeof TABS)[number];
const TAB_TITLES = ["Sites", "Flame graph", "Callers and callees", "Layout", "Errors"];
const BODY_KEYS: Key[] = ["tab", "heap", "search", "sort", "site", "weight", "focus", "function"];

const pairs = (values: readonly string[]) => values.map((one): [string, string] => [one, one]);

function figures(process: Overview, format: typeof size): Child[] {
  const figure = (name: string, value: Child) => el("span", {}, `${name} `, el("b", {}, value));
  return [
    figure("Lost", lostCell(process, format)),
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
    el(
      "h1",
      { title: process.exe },
      `${process.command} (pid ${process.pid})`,
      ...problemTags(process),
    ),
    ...figures(process, size),
    el("span", {}, process.trend),
    el("span", { class: "faint" }, `Coverage: ${process.coverage}${limits && ` (${limits})`}`),
  ];
}

const storyLines = ({ story = [] }: Overview): Child[] => story.map((line) => el("p", {}, line));

export class ProcessPage {
  private readonly heading = new Slot("bar");
  private readonly story = new Slot("story");
  private readonly graph = new Graph();
  private readonly range = new Slot("bar range");
  private readonly tabs = new Slot("tabs");
  private readonly search = new SearchBox("Search sites");
  private readonly choices = new Slot("bar");
  private readonly body = new Slot();
  readonly element = el(
    "section",
    {},
    this.heading.element,
    this.story.element,
    this.graph.element,
    this.range.element,
    el("div", { class: "bar ruled" }, this.tabs.element, this.search.element, this.choices.element),
    this.body.element,
  );
  private map?: LayoutView;
  private lastSeen?: number;
  /** The link's id may hold for one trace only. The server's answer gives one that lasts. */
  private id: string;

  constructor(
    readonly linkedId: string,
    private readonly takeSnapshot: (name: string) => void,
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
    this.story.show([whole], () => storyLines(whole.overview));
    const tab = state.choice("tab", TABS);
    this.showTabs(tab, whole.overview.errors);
    // The map is of one moment, and needs the room.
    this.graph.element.hidden = tab === "layout";
    if (tab === "layout") return this.showLayout(moment, isCurrent);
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
    const isChange = from !== undefined && from < to;
    const shown = isChange ? await source.sites(this.id, to, from) : whole;
    if (!isCurrent()) return;

    this.range.show([isChange && shown], () => {
      if (!isChange) return [];
      const { overview } = shown;
      return [
        el("b", {}, `Change from snapshot ${from} to ${to}:`),
        ...figures(overview, signed(size)),
        el("span", {}, counted(overview.errors, "new error")),
        overview.coverage === "sampled" &&
          el("span", {}, "Of samples, only proven losses are compared."),
      ];
    });
    const heaps = [...new Set(["malloc", ...whole.sites.map((site) => site.heap)])];
    const heap = state.choice("heap", heaps);
    const through = state.get("function");
    this.choices.show([tab, heaps.join("\n"), heap, weight, through], () => [
      tab !== "errors" && this.heapChoice(heaps),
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
        const sites = matchingSites(shown.sites, heap, state.get("search") ?? "");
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
        if (callees.value === 0) return [note(`No site that matches counts for “${weight}”.`)];
        if (tab === "flame") return flameView(callees, format, width);
        return treesView(Branch.root(sites, weight, TO_CALLERS, through), callees, format, through);
      },
    );
  }

  /** The blocks are asked for here and nowhere else, so they cost nothing until this tab is open. */
  private async showLayout({ blocks_at: at, service }: Moment, isCurrent: () => boolean) {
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
      service && button("Take a snapshot with blocks", take),
    ]);
    if (typeof layout !== "object" || !heap) {
      const why =
        layout === undefined
          ? "No snapshot holds single blocks yet. The final one of a trace does, and so does each named one."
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
