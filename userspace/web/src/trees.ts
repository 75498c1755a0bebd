// The trees of callers and of callees.
import type { Branch } from "./branches";
import { type Child, el, note } from "./dom";
import { counted } from "./format";
import { functionName } from "./stacks";

const BRANCHES_SHOWN = 100;

/** By path, so that a refresh leaves them open. */
const opened = new Set<string>();

export function totalOf({ value, extent }: Branch, format: (value: number) => string, hint = "") {
  const [grown, shrunk] = [(value + extent) / 2, (value - extent) / 2];
  const parts = grown > 0 && shrunk < 0 ? `: ${format(grown)} and ${format(shrunk)}` : "";
  return el("p", { class: "note total" }, `${format(value)} in all${parts}. ${hint}`);
}

function treeView(title: string, root: Branch, format: (value: number) => string): HTMLElement {
  const list = (parent: Branch, path: string): Child[] => {
    const branches = parent.split();
    const rest = branches.length - BRANCHES_SHOWN;
    return [
      ...branches
        .slice(0, BRANCHES_SHOWN)
        .map((one) => item(one, `${path}\n${one.name}`, branches.length === 1)),
      rest > 0 && note(`And ${counted(rest, "smaller function")}. Search to find one.`),
    ];
  };
  const item = (branch: Branch, path: string, isOnly: boolean) => {
    const line = [
      el("progress", { "aria-hidden": "true", value: String(branch.extent / root.extent) }),
      el("span", { class: "amount" }, format(branch.value)),
      functionName(branch),
      el("span", { class: "place" }, branch.place),
    ];
    if (branch.isLeaf) return el("div", { class: "leaf" }, ...line);
    const details = el("details", {}, el("summary", { "data-key": path }, ...line));
    const fill = () => {
      if (details.children.length === 1) details.append(el("div", {}, ...list(branch, path)));
    };
    details.open = isOnly || opened.has(path);
    if (details.open) fill();
    details.addEventListener("toggle", () => {
      if (!details.open) return opened.delete(path);
      opened.add(path);
      fill();
    });
    return details;
  };
  const branches = root.isLeaf ? [note("None.")] : list(root, title);
  return el("section", { class: "tree", "aria-label": title }, el("h2", {}, title), ...branches);
}

/** Without a function, the trees start from the allocating functions and from the outermost. */
export function treesView(
  callers: Branch,
  callees: Branch,
  format: (value: number) => string,
  through?: string,
): Child[] {
  return [
    totalOf(callers, format),
    el(
      "div",
      { class: "columns" },
      treeView(
        through ? `Callers of ${through}` : "Callers, from each allocation",
        callers,
        format,
      ),
      treeView(through ? `Callees of ${through}` : "Callees, from the outermost", callees, format),
    ),
  ];
}
