// A zoomable map of a heap's address space, read like lines of text.
import type { HeapMap, Layout } from "./answers";
import { BlockMap, LONGEST_GAP, Paint, VERDICTS } from "./block_map";
import { button, type Child, colour, el, note, swatch } from "./dom";
import { address, counted, size } from "./format";
import { stackList, type TreeLink } from "./stacks";
import { state } from "./state";
import { moved, type Span, zoomed } from "./zoom";

const ROWS = 32;
const ROW_HEIGHT = 16;
const LABEL_WIDTH = 120;
const FEWEST_BYTES = ROWS * 32;
const PAINT_COLOURS = ["gap", "faint", "live", "warn", "bad"];

export class LayoutView {
  private readonly map: BlockMap;
  private readonly canvas = el("canvas", {
    class: "map",
    tabindex: "0",
    role: "img",
    "aria-label": "Map of the address space",
    pointermove: (event: PointerEvent) => this.onPointer(event),
    pointerdown: () => (this.hasPanned = false),
    click: (event: MouseEvent) => this.onClick(event),
    wheel: (event: WheelEvent) => this.onWheel(event),
    keydown: (event: KeyboardEvent) => this.onKey(event),
  });
  private readonly scale = el("span", { class: "faint" });
  private readonly details = el(
    "aside",
    { class: "side", "aria-label": "Block", "aria-live": "polite" },
    note(
      "Point at a block to see its stack, and click to hold it. Scroll to zoom, and drag up or down to pan.",
    ),
  );
  readonly element: HTMLElement;
  private block?: number;
  private described = "";
  private isHeld = false;
  private hasPanned = false;
  private dragged = 0;
  private readonly picture = el("canvas");
  private drawn = "";

  constructor(
    private readonly layout: Layout,
    readonly heap: HeapMap,
  ) {
    this.map = new BlockMap(heap);
    const bar = el(
      "div",
      { class: "bar" },
      button("+", () => this.zoom(0.5, 0.5), { "aria-label": "Zoom in on the map" }),
      button("−", () => this.zoom(2, 0.5), { "aria-label": "Zoom out of the map" }),
      button("All", () => this.show(this.map.whole), { "aria-label": "Show the whole map" }),
      button("Next lost block", () => this.step(1, Paint.Lost)),
      swatch("bad", "lost"),
      swatch("warn", "possibly lost"),
      swatch("live", "live"),
      swatch("gap", "gap"),
      swatch("faint", `gap over ${size(LONGEST_GAP)}, folded`),
      this.scale,
    );
    const split = el("div", { class: "split" }, el("div", {}, this.canvas), this.details);
    this.element = el("div", {}, el("p", {}, this.summary()), bar, split);
  }

  private summary(): string {
    const { figures } = this.heap;
    const live = `${size(this.map.bytes)} in ${counted(this.map.count, "block")}`;
    if (!figures) return `${live}.`;
    const gap = `The largest gap inside a mapping is ${size(figures.largest_gap_bytes)}.`;
    const verdict = figures.fragmented ? " Small blocks pin nearly empty pages." : "";
    return `${live}, on ${size(figures.resident_bytes)} of resident memory. ${gap}${verdict}`;
  }

  private shown(): Span {
    return moved(state.span("map") ?? this.map.whole, 0, this.map.whole);
  }

  private show(span: Span) {
    state.setSoon({ map: span === this.map.whole ? undefined : span.map(Math.round).join("-") });
    this.draw();
  }

  private zoom(factor: number, share: number) {
    this.show(zoomed(this.shown(), factor, share, this.map.whole, FEWEST_BYTES));
  }

  private get columns() {
    return Math.max(this.canvas.clientWidth - LABEL_WIDTH, 1);
  }

  /** How far along the shown part the pointer is, from 0 to 1. */
  private shareAt(event: MouseEvent): number {
    const row = Math.min(Math.max(Math.floor(event.offsetY / ROW_HEIGHT), 0), ROWS - 1);
    return (row + Math.max(Math.floor(event.offsetX) - LABEL_WIDTH, 0) / this.columns) / ROWS;
  }

  private onWheel(event: WheelEvent) {
    event.preventDefault();
    this.zoom(event.deltaY < 0 ? 0.5 : 2, this.shareAt(event));
  }

  private onPointer(event: PointerEvent) {
    if (event.buttons === 1) {
      this.dragged += event.movementY;
      // By whole rows, or the picture would slide sideways.
      const rows = Math.trunc(this.dragged / ROW_HEIGHT);
      this.dragged -= rows * ROW_HEIGHT;
      if (rows !== 0) this.show(moved(this.shown(), -rows / ROWS, this.map.whole));
      this.hasPanned ||= rows !== 0;
    } else if (!this.isHeld) {
      this.pointAt(event);
    }
  }

  /** A click holds a block, so that the pointer can leave for its stack. The next lets go. */
  private onClick(event: MouseEvent) {
    if (this.hasPanned) return;
    this.isHeld = !this.isHeld;
    this.pointAt(event);
  }

  private pointAt(event: MouseEvent) {
    if (event.offsetX < LABEL_WIDTH) return;
    const { map } = this;
    const [start, end] = this.shown();
    const place = start + this.shareAt(event) * (end - start);
    const block = map.blockIn([place, place + (end - start) / ROWS / this.columns]);
    if (block !== undefined) return this.describe(block);
    const next = Math.min(map.firstAfter(place), map.count - 1);
    const gap = map.gapBefore(next);
    this.describe(map.nearest(place), `Gap of ${size(gap)} at ${address(map.address(next) - gap)}`);
  }

  private onKey(event: KeyboardEvent) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const [start, end] = this.shown();
    const share =
      this.block === undefined ? 0.5 : (this.map.start(this.block) - start) / (end - start);
    if (event.key === "ArrowRight") this.step(1);
    else if (event.key === "ArrowLeft") this.step(-1);
    else if (event.key === "n") this.step(1, Paint.Lost);
    else if (event.key === "ArrowDown") this.show(moved([start, end], 4 / ROWS, this.map.whole));
    else if (event.key === "ArrowUp") this.show(moved([start, end], -4 / ROWS, this.map.whole));
    else if (event.key === "+" || event.key === "=") this.zoom(0.5, share);
    else if (event.key === "-") this.zoom(2, share);
    else if (event.key === "0") this.show(this.map.whole);
    else return;
    event.preventDefault();
  }

  /** To the next block that way, going round, and with `paint` only to one of that kind. */
  private step(direction: number, paint?: Paint) {
    const { map } = this;
    const [start, end] = this.shown();
    let block = this.block ?? map.firstAfter(start) - direction;
    for (let tried = 0; tried < map.count; ++tried) {
      block = (block + direction + map.count) % map.count;
      if (paint !== undefined && map.paint(block) !== paint) continue;
      const share = (map.start(block) - start) / (end - start);
      if (share < 0 || share >= 1) this.show(moved([start, end], share - 0.5, map.whole));
      return this.describe(block);
    }
    this.described = "";
    this.details.replaceChildren(note("No block here is known to be lost."));
  }

  /** With `gap`, the pointer is in that, and the block is the nearest. */
  private describe(block: number, gap?: string) {
    const described = [block, gap, this.isHeld].join();
    if (described === this.described) return;
    [this.block, this.described] = [block, described];
    const { map } = this;
    const stack = this.layout.sites[map.site(block)];
    const link: TreeLink = () => ({ heap: this.heap.heap, weight: "live", from: "", to: "" });
    const children: Child[] = [
      gap && el("h2", {}, gap),
      gap && note("No traced block lies here. The nearest, which keeps its own page in use, is:"),
      el("h2", {}, `${size(map.size(block))} at ${address(map.address(block))}`),
      el("p", { class: map.paint(block) === Paint.Lost && "lost" }, VERDICTS[map.verdict(block)]),
      stack ? stackList(stack, link) : note("A size filter hid its stack."),
      this.isHeld && note("It is held. Click the map again to let go."),
    ];
    this.details.replaceChildren(el("div", {}, ...children));
    this.draw();
  }

  /** One pixel for each cell. It is made again only when the cells change. */
  private paintCells(span: Span, columns: number) {
    const colours = PAINT_COLOURS.map((name) => parseInt(colour(name).slice(1), 16));
    const inputs = JSON.stringify([span, columns, colours]);
    if (inputs === this.drawn) return;
    this.drawn = inputs;
    const { paints, filled } = this.map.cells(span, columns * ROWS);
    const image = new ImageData(columns, ROWS);
    paints.forEach((paint, cell) => {
      // A nearly empty cell is pale, but a lone block still shows.
      const share = paint === Paint.Lost ? 1 : 0.35 + 0.65 * Math.min(filled[cell], 1);
      const mixed = (shift: number) =>
        share * ((colours[paint] >> shift) & 255) +
        (1 - share) * ((colours[Paint.Gap] >> shift) & 255);
      image.data.set([mixed(16), mixed(8), mixed(0), 255], 4 * cell);
    });
    [this.picture.width, this.picture.height] = [columns, ROWS];
    this.picture.getContext("2d")?.putImageData(image, 0, 0);
  }

  /** Call it once the element is on the page. */
  draw() {
    const { canvas, columns, map } = this;
    const [start, end] = this.shown();
    const rowBytes = (end - start) / ROWS;
    this.scale.textContent = `One row is ${size(rowBytes)}.`;
    this.paintCells([start, end], columns);
    canvas.style.height = `${ROWS * ROW_HEIGHT}px`;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = ROWS * ROW_HEIGHT * devicePixelRatio;
    const context = canvas.getContext("2d");
    if (!context) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.imageSmoothingEnabled = false;
    context.font = "12px monospace";
    context.fillStyle = colour("faint");
    for (let row = 0; row < ROWS; ++row) {
      const top = row * ROW_HEIGHT;
      context.drawImage(
        this.picture,
        0,
        row,
        columns,
        1,
        LABEL_WIDTH,
        top + 1,
        columns,
        ROW_HEIGHT - 2,
      );
      const first = map.addressAt(start + row * rowBytes);
      if (first !== undefined) context.fillText(address(first), 0, top + ROW_HEIGHT - 4);
    }
    if (this.block === undefined) return;
    const [from, to] = [map.start(this.block), map.end(this.block)].map(
      (place) => (place - start) / rowBytes,
    );
    context.strokeStyle = colour("text");
    context.lineWidth = 2;
    for (let row = Math.max(Math.floor(from), 0); row < Math.min(to, ROWS); ++row) {
      const [left, right] = [Math.max(from - row, 0), Math.min(to - row, 1)];
      context.strokeRect(
        LABEL_WIDTH + left * columns,
        row * ROW_HEIGHT,
        (right - left) * columns,
        ROW_HEIGHT,
      );
    }
  }
}
