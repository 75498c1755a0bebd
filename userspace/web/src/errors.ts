// Bad frees and overflows, each with its stacks side by side.
import type { BadFree, Sites } from "./answers";
import { type Child, el, note, tag } from "./dom";
import { counted, weightOf, words } from "./format";
import { type Stack, stackList } from "./stacks";

function errorView(error: BadFree<Stack>): HTMLElement {
  const column = (title: string, stack: Stack | null) =>
    stack && el("div", {}, el("h3", {}, title), stackList(stack));
  const columns =
    error.kind === "overflow"
      ? [
          column("Written", error.stack.calls.length > 0 ? error.stack : null),
          column("Allocated", error.alloc_stack),
          column("Noticed", error.free_stack),
        ]
      : [
          column(error.free_stack ? "Freed again" : "Freed", error.stack),
          column("First freed", error.free_stack),
          column("Allocated", error.alloc_stack),
        ];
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
    el("div", { class: "columns" }, ...columns),
  );
}

export function errorsView({ overview, errors }: Sites): Child[] {
  if (errors.length > 0) return errors.map(errorView);
  if (overview.coverage === "counters") return [note("It was not traced, so errors are unknown.")];
  return [note("No error was seen in what was traced.")];
}
