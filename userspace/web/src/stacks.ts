// Call stacks, and how one is shown.
import { el } from "./dom";
import { state } from "./state";

export interface TableJson {
  calls: [
    name: string,
    place: string,
    path: string,
    inlined: boolean,
    wrapper: boolean,
    library?: boolean,
  ][];
  stacks: [key: string, truncated: boolean, calls: number[]][];
}

export interface Call {
  name: string;
  place: string;
  path: string;
  inlined: boolean;
  wrapper: boolean;
  /** It is the standard library's. An older service does not say. */
  library?: boolean;
}

const mark = (name: string): Call => ({
  name,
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
  const calls = json.calls.map(([name, place, path, inlined, wrapper, library]) => {
    return { name, place, path, inlined, wrapper, library };
  });
  return json.stacks.map(
    ([key, truncated, positions]) => new Stack(key, truncated, positions, calls),
  );
}

/** Each function leads to its callers and callees. */
export function stackList(stack: Stack): HTMLElement {
  const row = (call: Call) => {
    const trees = () => (location.hash = state.link({ tab: "trees", function: call.name }));
    return el(
      "li",
      {},
      el(
        "button",
        { class: "link", click: trees, title: "Show its callers and callees" },
        call.name,
      ),
      el("span", { class: "place", title: call.path }, call.place, call.inlined && " (inlined)"),
    );
  };
  return el("ol", { class: "stack" }, ...stack.calls.map(row));
}
