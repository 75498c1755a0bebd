// Call stacks, and how one is shown.
import { el } from "./dom";
import { type Changes, state } from "./state";

export interface TableJson {
  calls: [
    name: string,
    place: string,
    path: string,
    inlined: boolean,
    wrapper: boolean,
    library?: boolean,
    short?: string,
  ][];
  stacks: [key: string, truncated: boolean, calls: number[]][];
}

export interface Call {
  name: string;
  /** The name, shortened as in a headline. */
  short: string;
  place: string;
  path: string;
  inlined: boolean;
  wrapper: boolean;
  /** It is the standard library's. An older service does not say. */
  library?: boolean;
}

const mark = (name: string): Call => ({
  name,
  short: name,
  place: "",
  path: "",
  inlined: false,
  wrapper: false,
});
const CUT = mark("[stack cut]");
const NO_STACK = mark("[no stack]");

export class Stack {
  private trimmed?: Call[];

  constructor(
    /** The same in every snapshot. */
    readonly key: string,
    private readonly truncated: boolean,
    private readonly positions: number[],
    private readonly table: Call[],
  ) {}

  get isEmpty(): boolean {
    return this.positions.length === 0;
  }

  /** Innermost first, from the program's own code up to main. Never empty. */
  get calls(): Call[] {
    return (this.trimmed ??= this.trim());
  }

  private trim(): Call[] {
    const all = this.positions.map((position) => this.table[position]);
    let end = all.findIndex((call) => call.name.startsWith("__libc_start_"));
    if (end <= 0) end = all.length;
    const own = all.findIndex((call) => !call.wrapper && !call.library);
    const start = own >= 0 && own < end ? own : all.findIndex((call) => !call.wrapper);
    const calls = all.slice(start >= 0 && start < end ? start : 0, end);
    if (this.truncated) calls.push(CUT);
    return calls.length > 0 ? calls : [NO_STACK];
  }
}

export function decodeStacks(json: TableJson): Stack[] {
  const calls = json.calls.map(([name, place, path, inlined, wrapper, library, short]) => {
    return { name, short: short ?? name, place, path, inlined, wrapper, library };
  });
  return json.stacks.map(
    ([key, truncated, positions]) => new Stack(key, truncated, positions, calls),
  );
}

/** What else the address needs so that the trees hold that function. Undefined if they cannot. */
export type TreeLink = (name: string) => Changes | undefined;

export const functionName = (call: Pick<Call, "name" | "short">) =>
  el("code", { title: call.short !== call.name && call.name }, call.short);

function callRow(call: Call, link?: TreeLink): HTMLElement {
  const changes = link?.(call.name);
  const trees = () => {
    location.hash = state.link({ tab: "trees", function: call.name, search: "", ...changes });
  };
  const title = "Show its callers and callees";
  return el(
    "li",
    {},
    changes
      ? el("button", { class: "link", click: trees, title }, functionName(call))
      : functionName(call),
    el("span", { class: "place", title: call.path }, call.place, call.inlined && " (inlined)"),
  );
}

/** A run of the standard library's calls is one row, until that is clicked. */
export function stackList({ calls }: Stack, link?: TreeLink): HTMLElement {
  const isOwn = (call: Call) => !call.library && !call.wrapper;
  const rows: HTMLElement[] = [];
  for (let start = 0, end = 1; start < calls.length; start = end++) {
    if (isOwn(calls[0]) && !isOwn(calls[start])) while (calls[end] && !isOwn(calls[end])) ++end;
    const run = calls.slice(start, end).map((call) => callRow(call, link));
    const unfold = () => folded.replaceWith(...run);
    const folded = el(
      "li",
      {},
      el("button", { class: "link faint", click: unfold }, calls[end - 1].short),
      el("span", { class: "place" }, `(${run.length} library frames)`),
    );
    rows.push(run.length === 1 ? run[0] : folded);
  }
  return el("ol", { class: "stack" }, ...rows);
}

/** Side by side, each under what happened there. */
export function stackColumns(stacks: [label: string, stack: Stack][], link?: TreeLink) {
  const column = ([label, stack]: [string, Stack]) =>
    el("div", {}, el("h3", {}, label[0].toUpperCase() + label.slice(1)), stackList(stack, link));
  return el("div", { class: "columns stacks" }, ...stacks.map(column));
}
