// The flame graph, with the outermost function on top.
import flamegraph from "d3-flame-graph";
import { select } from "d3-selection";
import type { Branch } from "./branches";
import { type Child, el } from "./dom";
import { state } from "./state";
import { totalOf } from "./trees";

interface Flame {
  name: string;
  value: number;
  children: Flame[];
  branch: Branch;
  path: string[];
}

const NARROWEST_PIXELS = 3;

/** What is too narrow to see is left out, and appears once its caller has the focus. */
function flameOf(branch: Branch, path: string[], focus: string[], width: number, least = 0): Flame {
  const branches = branch.split();
  const toFocus = branches.find((one) => one.name === focus[0]);
  if (toFocus) {
    const child = flameOf(toFocus, [...path, toFocus.name], focus.slice(1), width);
    return { name: branch.short, value: child.value, children: [child], branch, path };
  }
  least ||= (branch.extent * NARROWEST_PIXELS) / width;
  const children = branches
    .filter((one) => one.extent >= least)
    .sort((a, b) => (a.name < b.name ? -1 : 1))
    .map((one) => flameOf(one, [...path, one.name], [], width, least));
  return { name: branch.short, value: branch.extent, children, branch, path };
}

/** What has shrunk is blue. */
function colourOf({ name, value }: Branch): string {
  let hash = 0;
  for (const letter of name) hash = (hash * 31 + letter.charCodeAt(0)) % 1009;
  return `hsl(${(value < 0 ? 190 : 12) + (hash % 40)} 90% ${66 + (hash % 11)}%)`;
}

export function flameView(root: Branch, format: (value: number) => string, width: number): Child[] {
  const details = el("p", { class: "note pointed" });
  const area = el("div", { class: "flame" });
  const focusOn = ({ data }: { data: Flame }) => state.set({ focus: data.path.join("\n") });
  const label = ({ data: { branch } }: { data: Flame }) => {
    const share = ((100 * branch.extent) / root.extent).toFixed(1);
    return `${`${branch.name} ${branch.place}`.trim()}: ${format(branch.value)}, ${share}%`;
  };
  const chart = flamegraph<Flame>()
    .width(width)
    .cellHeight(20)
    .inverted(true)
    .transitionDuration(0)
    .setLabelHandler(label)
    .setColorMapper(({ data }) => colourOf(data.branch))
    .setDetailsElement(details)
    .onClick(focusOn);
  select(area)
    .datum(flameOf(root, [], state.get("focus")?.split("\n") ?? [], width))
    .call(chart)
    .selectAll<SVGGElement, { data: Flame }>("g")
    // The library would grow each bar from nothing at every refresh.
    .each((_, index, groups) => {
      const group = groups[index];
      const bar = group?.querySelector("rect");
      bar?.style.setProperty("width", `${group?.getAttribute("width") ?? "0"}px`);
    })
    .attr("tabindex", 0)
    .attr("data-key", ({ data }) => `flame ${data.path.join("\n")}`)
    .on("focus", (_, node) => (details.textContent = label(node)))
    .on("keydown", (event: KeyboardEvent, node) => event.key === "Enter" && focusOn(node));
  return [totalOf(root, format, "Click a function to fill the width with it."), area, details];
}
