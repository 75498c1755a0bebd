// Sites grouped by the functions along their stacks. A branch is split only when it is looked at,
// so tens of thousands of sites cost little.
import type { Site } from "./answers";
import type { Call } from "./stacks";

export const WEIGHTS = ["live", "lost", "grown", "allocations"] as const;
export type Weight = (typeof WEIGHTS)[number];

/** Stacks run innermost first. */
export const TO_CALLERS = 1;
export const TO_CALLEES = -1;
type Direction = typeof TO_CALLERS | typeof TO_CALLEES;

interface Walk {
  calls: Call[];
  next: number;
  value: number;
}

export class Branch {
  /** In a range, a site that shrinks counts against those that grow. */
  value = 0;
  /** The same with every site counted as positive. */
  extent = 0;
  private readonly walks: Walk[] = [];
  private readonly places = new Set<string>();

  private constructor(
    readonly name: string,
    readonly short: string,
    private readonly direction: Direction,
  ) {}

  /** From one end of every stack, or with `through`, from that function in the stacks that have it. */
  static root(sites: Site[], weight: Weight, direction: Direction, through?: string): Branch {
    const root = new Branch(through ?? "all", through ?? "all", direction);
    for (const site of sites) {
      const value =
        weight === "lost" ? site.lost : weight === "allocations" ? site.allocs : site.live;
      if (value === 0) continue;
      const { calls } = site.stack;
      let next = direction === TO_CALLERS ? 0 : calls.length - 1;
      if (through !== undefined) {
        while (calls[next] && calls[next].name !== through) next += direction;
        if (!calls[next]) continue;
        next += direction;
      }
      root.add({ calls, next, value });
    }
    return root;
  }

  private add(walk: Walk) {
    this.walks.push(walk);
    this.value += walk.value;
    this.extent += Math.abs(walk.value);
  }

  /** Empty where its stacks pass several lines of the function. */
  get place(): string {
    return this.places.size === 1 ? [...this.places][0] : "";
  }

  get isLeaf(): boolean {
    return !this.walks.some((walk) => walk.calls[walk.next]);
  }

  /** Largest first. */
  split(): Branch[] {
    const branches = new Map<string, Branch>();
    for (const { calls, next, value } of this.walks) {
      const call = calls[next];
      if (!call) continue;
      let branch = branches.get(call.name);
      if (!branch) {
        branch = new Branch(call.name, call.short, this.direction);
        branches.set(call.name, branch);
      }
      branch.add({ calls, next: next + this.direction, value });
      if (branch.places.size < 2) branch.places.add(call.place);
    }
    return [...branches.values()].sort((a, b) => b.extent - a.extent);
  }
}
