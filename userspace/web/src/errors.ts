// Bad frees and overflows, each with its stacks side by side.
import type { BadFree, Sites } from "./answers";
import { type Child, el, note, tag } from "./dom";
import { counted, weightOf, words } from "./format";
import { treeLinkAmong } from "./sites";
import { type Stack, stackColumns, type TreeLink } from "./stacks";

function errorView(error: BadFree<Stack>, link: TreeLink): HTMLElement {
  const stacks: [string, Stack | null][] =
    error.kind === "overflow"
      ? [
          ["written", error.stack.isEmpty ? null : error.stack],
          ["allocated", error.alloc_stack],
          ["noticed", error.free_stack],
        ]
      : [
          [error.free_stack ? "freed again" : "freed", error.stack],
          ["first freed", error.free_stack],
          ["allocated", error.alloc_stack],
        ];
  const known = stacks.filter((one): one is [string, Stack] => one[1] !== null);
  const facts = [
    `${error.size === null ? "" : `${weightOf(error.heap)(error.size)} `}at ${error.address}`,
    error.heap !== "malloc" && `heap ${error.heap}`,
    error.detail,
    counted(error.count, "time"),
  ];
  return el(
    "article",
    { class: "error" },
    el(
      "h2",
      {},
      el("span", { class: "lost" }, words(error.kind).toUpperCase()),
      ` ${facts.filter(Boolean).join(", ")}`,
      error.uncertain && tag("uncertain", "", "A dropped event could explain it"),
    ),
    stackColumns(known, link),
  );
}

export function errorsView({ overview, errors, sites }: Sites): Child[] {
  const link = treeLinkAmong(sites);
  if (errors.length > 0) return errors.map((error) => errorView(error, link));
  if (overview.coverage === "counters") return [note("It was not traced, so errors are unknown.")];
  return [note("No error was seen in what was traced.")];
}
