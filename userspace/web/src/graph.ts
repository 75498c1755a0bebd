// Each heap of a process against its RSS, over time. Dragging chooses a range to diff.
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import type { Point } from "./answers";
import { button, colour, el, select, Slot } from "./dom";
import { count, countsBytes, size, time } from "./format";
import { state } from "./state";
import { moved, type Span, zoomed } from "./zoom";

const HEIGHT = 210;
const SHORTEST_MS = 100;
const HEAP_COLOURS = ["live", "second", "third", "warn"];
// Ticks fall on round numbers of KiB or MiB.
const BYTE_STEPS = Array.from({ length: 50 }, (_, power) => 2 ** power);
const COUNT_STEPS = Array.from({ length: 15 }, (_, power) =>
  [1, 2, 5].map((n) => n * 10 ** power),
).flat();
const TIME_TICKS = [
  [86_400_000, "{YYYY}-{MM}-{DD}"],
  [3_600_000, "{MM}-{DD} {HH}:{mm}"],
  [60_000, "{HH}:{mm}"],
  [1000, "{HH}:{mm}:{ss}"],
  [1, "{HH}:{mm}:{ss}.{fff}"],
].map(([step, format]) => [step, format, null, null, null, null, null, null, 1]);

interface Line {
  label: string;
  colour: string;
  bytes: boolean;
  value: (point: Point) => number | null;
}

function linesOf(points: Point[]): Line[] {
  const heaps = new Set(points.flatMap((point) => Object.keys(point.figures.heaps)));
  const lines: Line[] = [
    { label: "RSS", colour: "faint", bytes: true, value: (point) => point.figures.rss_bytes },
    ...[...heaps].map((heap, i) => ({
      label: heap,
      colour: HEAP_COLOURS[i % HEAP_COLOURS.length],
      bytes: countsBytes(heap),
      value: ({ figures }: Point) =>
        Object.hasOwn(figures.heaps, heap) ? figures.heaps[heap] : null,
    })),
    { label: "lost", colour: "bad", bytes: true, value: (point) => point.figures.lost_bytes },
  ];
  return lines.filter((line) => points.some((point) => line.value(point) !== null));
}

export class Graph {
  private readonly area = el("div", {
    class: "graph",
    tabindex: "0",
    role: "img",
    "aria-label": "Memory over time",
    keydown: (event: KeyboardEvent) => this.onKey(event),
  });
  private readonly controls = new Slot("bar");
  readonly element = el("div", {}, this.area, this.controls.element);
  private plot?: uPlot;
  private shape = "";
  private given?: Point[];
  private points: Point[] = [];

  update(given: Point[]) {
    const isNew = given !== this.given;
    this.given = given;
    // The clock may have been set back.
    this.points = [...given].sort((a, b) => a.time - b.time);
    const lines = linesOf(this.points);
    const data: uPlot.AlignedData = [
      this.points.map((point) => point.time),
      ...lines.map((line) => this.points.map(line.value)),
    ];
    const shape = JSON.stringify([lines.map((line) => line.label), colour("text")]);
    if (!this.plot || shape !== this.shape) {
      this.plot?.destroy();
      this.plot = new uPlot(this.options(lines), data, this.area);
      this.shape = shape;
      this.addGestures(this.plot.over);
    } else if (isNew) {
      this.plot.setData(data, false);
      this.plot.setLegend({ idx: this.plot.cursor.idx ?? undefined }, false);
    }
    this.plot.setSize({ width: this.area.clientWidth, height: HEIGHT });
    this.draw();
    // A list that is open must not be rebuilt under the pointer.
    const choosing = document.activeElement instanceof HTMLSelectElement;
    if (!choosing || !isNew) {
      this.controls.show([given, state.get("from"), state.get("to")], () => this.buildControls());
    }
  }

  private whole(): Span {
    const [first, last] = [this.points[0].time, this.points[this.points.length - 1].time];
    return last > first ? [first, last] : [first - 1000, last + 1000];
  }

  private shown(): Span {
    return state.span("zoom") ?? this.whole();
  }

  private draw() {
    const [min, max] = this.shown();
    this.plot?.setScale("x", { min, max });
  }

  /** The whole span follows the history as it grows, so it is no zoom. */
  private show(span: Span) {
    const whole = this.whole();
    const isWhole = span[0] <= whole[0] && span[1] >= whole[1];
    state.setSoon({ zoom: isWhole ? undefined : span.map(Math.round).join("-") });
    this.draw();
  }

  private zoom(factor: number, share = 0.5) {
    this.show(zoomed(this.shown(), factor, share, this.whole(), SHORTEST_MS));
  }

  private onKey(event: KeyboardEvent) {
    const pan = (share: number) => this.show(moved(this.shown(), share, this.whole()));
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key === "ArrowLeft") pan(-0.2);
    else if (event.key === "ArrowRight") pan(0.2);
    else if (event.key === "+" || event.key === "=") this.zoom(0.5);
    else if (event.key === "-") this.zoom(2);
    else if (event.key === "0") this.show(this.whole());
    else return;
    event.preventDefault();
  }

  private addGestures(over: HTMLElement) {
    over.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(event.deltaY < 0 ? 0.8 : 1.25, event.offsetX / over.clientWidth);
    });
    over.addEventListener("pointermove", (event) => {
      if (!event.shiftKey || event.buttons !== 1) return;
      this.show(moved(this.shown(), -event.movementX / over.clientWidth, this.whole()));
    });
  }

  private choose(one?: number, other?: number) {
    if (one === undefined || other === undefined || one === other) {
      state.set({ from: undefined, to: undefined });
    } else {
      state.set({ from: Math.min(one, other), to: Math.max(one, other) });
    }
  }

  private onDragged(plot: uPlot) {
    const { left, width } = plot.select;
    if (width < 3) return;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    let [first, last] = [plot.posToIdx(left), plot.posToIdx(left + width)];
    // A short drag means the step that it lies in.
    if (first === last && plot.posToVal(left + width / 2, "x") < this.points[first].time) --first;
    else if (first === last) ++last;
    this.choose(this.points[first]?.snapshot, this.points[last]?.snapshot);
  }

  private drawBands(plot: uPlot) {
    const { ctx, bbox } = plot;
    const x = (point: Point) => plot.valToPos(point.time, "x", true);
    ctx.save();
    ctx.beginPath();
    ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
    ctx.clip();
    const [from, to] = [state.number("from") ?? 0, state.number("to") ?? -1];
    const chosen = this.points.filter((point) => point.snapshot >= from && point.snapshot <= to);
    if (chosen.length > 0) {
      ctx.fillStyle = colour("chosen");
      ctx.fillRect(
        x(chosen[0]),
        bbox.top,
        x(chosen[chosen.length - 1]) - x(chosen[0]),
        bbox.height,
      );
    }
    ctx.beginPath();
    this.points.forEach((point, i) => {
      if (!point.thinned || i === 0) return;
      const left = x(this.points[i - 1]);
      ctx.rect(left, bbox.top, x(point) - left, bbox.height);
    });
    ctx.clip();
    ctx.beginPath();
    for (
      let left = bbox.left - bbox.height;
      left < bbox.left + bbox.width;
      left += 9 * uPlot.pxRatio
    ) {
      ctx.moveTo(left, bbox.top + bbox.height);
      ctx.lineTo(left + bbox.height, bbox.top);
    }
    ctx.strokeStyle = colour("hatch");
    ctx.lineWidth = uPlot.pxRatio;
    ctx.stroke();
    ctx.restore();
  }

  private options(lines: Line[]): uPlot.Options {
    const rule = { stroke: colour("rule"), width: 1 };
    const axis = { stroke: colour("faint"), grid: rule, ticks: rule };
    const fromZero: uPlot.Scale = { range: (_, __, max) => [0, Math.max(max ?? 0, 1) * 1.08] };
    const axes: uPlot.Axis[] = [
      { ...axis, size: 30, space: 110, values: TIME_TICKS },
      {
        ...axis,
        scale: "bytes",
        size: 76,
        incrs: BYTE_STEPS,
        values: (_, ticks) => ticks.map(size),
      },
    ];
    if (lines.some((line) => !line.bytes)) {
      axes.push({ ...axis, scale: "count", side: 1, incrs: COUNT_STEPS, grid: { show: false } });
    }
    // Away from the pointer, the legend holds the newest values.
    const legend = (format: typeof size): uPlot.Series.Value => {
      return (plot, _, line, index) => {
        const value = plot.data[line][index ?? plot.data[0].length - 1];
        return typeof value === "number" ? format(value) : "unknown";
      };
    };
    const series = lines.map((line): uPlot.Series => ({
      label: line.bytes ? line.label : `${line.label} (right axis)`,
      scale: line.bytes ? "bytes" : "count",
      stroke: colour(line.colour),
      width: 2,
      dash: line.label === "RSS" ? [6, 4] : undefined,
      points: { show: true, size: 4, fill: colour(line.colour) },
      value: legend(line.bytes ? size : count),
    }));
    return {
      width: this.area.clientWidth,
      height: HEIGHT,
      ms: 1,
      padding: [8, 40, 0, 0],
      scales: { bytes: fromZero, count: fromZero },
      axes,
      series: [{ label: "Time", value: legend(time) }, ...series],
      cursor: {
        y: false,
        drag: { x: true, y: false, setScale: false },
        bind: {
          mousedown: (_, __, select) => (event) =>
            event.shiftKey || event.button ? null : select(event),
          dblclick: () => () => (this.show(this.whole()), null),
        },
      },
      hooks: {
        setSelect: [(plot) => this.onDragged(plot)],
        drawClear: [(plot) => this.drawBands(plot)],
      },
    };
  }

  private buildControls() {
    const [from, to] = [state.number("from"), state.number("to")];
    const [first, last] = [this.points[0].snapshot, this.points[this.points.length - 1].snapshot];
    const list = (
      label: string,
      chosen: number | undefined,
      points: Point[],
      choose: (value: number) => void,
    ) => {
      const options = new Map([["", "–"]]);
      if (chosen !== undefined) options.set(`${chosen}`, `#${chosen}`);
      for (const one of points)
        options.set(`${one.snapshot}`, `#${one.snapshot}, ${time(one.time)}`);
      return select(label, [...options], `${chosen ?? ""}`, (value) =>
        value ? choose(+value) : this.choose(),
      );
    };
    // The end that was chosen stays. The other gives way if it is on the wrong side.
    return [
      list("Diff from", from, this.points.slice(0, -1), (value) =>
        this.choose(value, to !== undefined && to > value ? to : last),
      ),
      list("to", to, this.points.slice(1), (value) =>
        this.choose(from !== undefined && from < value ? from : first, value),
      ),
      from !== undefined && button("Clear range", () => this.choose()),
      button("+", () => this.zoom(0.5), { "aria-label": "Zoom in on the graph" }),
      button("−", () => this.zoom(2), { "aria-label": "Zoom out of the graph" }),
      button("All", () => this.show(this.whole()), { "aria-label": "Show the whole graph" }),
      el("span", { class: "faint" }, "Drag to diff, scroll to zoom, Shift-drag to pan."),
      this.points.some((point) => point.thinned) &&
        el("span", { class: "faint" }, el("i", { class: "swatch thinned" }), "thinned history"),
    ];
  }
}
