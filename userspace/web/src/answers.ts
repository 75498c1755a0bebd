// What the routes under /api/v1/view/ answer. report/view.cc is the other end.
import { type Stack, type TableJson } from "./stacks";

export interface Moment {
  snapshot: number;
  name: string;
  time: number;
  blocks_at: number | null;
  service: boolean;
}

export interface Outcome {
  findings: string[];
  uncertain: boolean;
  check: "complete" | "partial" | "failed";
  reason: string | null;
  unjudged_bytes: number;
}

export interface Overview {
  id: string;
  pid: number;
  command: string;
  exe: string;
  /** Its unit or container, and its user. An older service gives neither. */
  workload?: string;
  user?: string;
  ended: boolean;
  out_of_memory: boolean;
  coverage: "exact" | "since-attach" | "sampled" | "counters";
  coverage_reason: string;
  scan_note: string;
  dropped_events: number;
  /** A walk has counted its blocks. */
  inspected: boolean;
  live_bytes: number;
  lost_bytes: number | null;
  /** An older service gives none. */
  possibly_lost_bytes?: number;
  rss_bytes: number;
  errors: number;
  outcome: Outcome;
  growing: boolean;
  trend: string;
  /** The lines that tell of its growth. An older service gives none. */
  story?: string[];
}

export interface Machine {
  host?: string;
  total_bytes: number;
  available_bytes: number;
  trend: string;
  findings_since: number | null;
  processes: Overview[];
  findings: { process: string; kind: string; text: string; uncertain: boolean }[];
}

export interface Point {
  snapshot: number;
  time: number;
  thinned: boolean;
  figures: { rss_bytes: number | null; lost_bytes: number | null; heaps: Record<string, number> };
}

export interface BadFree<S> {
  kind: string;
  heap: string;
  address: string;
  count: number;
  uncertain: boolean;
  size: number | null;
  detail: string;
  stack: S;
  free_stack: S | null;
  alloc_stack: S | null;
}

/** In the order in which a row of `sites` holds them. */
export const COUNTS = [
  "live",
  "blocks",
  "lost",
  "lostBlocks",
  "possible",
  "allocs",
  "frees",
] as const;
export const MARKS = { growing: 1, estimated: 2, uncertain: 4, suppressed: 8, scanned: 16 };

/** A line of a story, with the stacks behind it. */
export interface Entry<S> {
  text: string;
  stacks: [label: string, stack: S][];
}

export interface Story<S> {
  memory: [name: string, bytes: number][];
  findings: (Entry<S> & { kind: string; uncertain: boolean })[];
  types: Entry<S>[];
  holders: (Entry<S> & { name: string; bytes: number })[];
  pinned: Entry<S>[];
}

export interface SitesJson {
  overview: Overview;
  /** A change has none. */
  story?: Story<number> | null;
  sites: [stack: number, heap: string, marks: number, ...counts: number[]][];
  errors: BadFree<number>[];
  table?: TableJson;
}

export interface HeapMap {
  heap: string;
  figures: { resident_bytes: number; largest_gap_bytes: number; fragmented: boolean } | null;
  /** Four for each block: its address less the one before, its size, its site or -1, its verdict. */
  blocks: number[];
}

export interface LayoutJson {
  sites: number[];
  heaps: HeapMap[];
  table?: TableJson;
}

export type Site = Record<(typeof COUNTS)[number], number> & {
  stack: Stack;
  heap: string;
  marks: number;
};

export interface Sites {
  overview: Overview;
  story?: Story<Stack>;
  sites: Site[];
  errors: BadFree<Stack>[];
}

/** The numbers of two snapshots. */
export type Range = [from: number, to: number];

/** Its range is the nearest to the one asked for whose figures are known. */
export type Change = Sites & { range: Range };

export interface Layout {
  sites: Stack[];
  heaps: HeapMap[];
}

function decodeStory(story: Story<number>, stacks: Stack[]): Story<Stack> {
  const decode = <E extends Entry<number>>(entry: E) => ({
    ...entry,
    stacks: entry.stacks.map(([label, position]): [string, Stack] => [label, stacks[position]]),
  });
  return {
    memory: story.memory,
    findings: story.findings.map(decode),
    types: story.types.map(decode),
    holders: story.holders.map(decode),
    pinned: story.pinned.map(decode),
  };
}

export function decodeSites(json: SitesJson, stacks: Stack[]): Sites {
  const stackAt = (position: number | null) => (position === null ? null : stacks[position]);
  return {
    overview: json.overview,
    story: json.story ? decodeStory(json.story, stacks) : undefined,
    sites: json.sites.map(
      ([stack, heap, marks, live, blocks, lost, lostBlocks, possible, allocs, frees]) => {
        const counts = { live, blocks, lost, lostBlocks, possible, allocs, frees };
        return { stack: stacks[stack], heap, marks, ...counts };
      },
    ),
    errors: json.errors.map((error) => ({
      ...error,
      stack: stacks[error.stack],
      free_stack: stackAt(error.free_stack),
      alloc_stack: stackAt(error.alloc_stack),
    })),
  };
}

/** The change over steps that add up, of which there is at least one. */
export function sumChanges(steps: Sites[]): Sites {
  const overview = { ...steps[steps.length - 1].overview };
  const figures = [
    "live_bytes",
    "possibly_lost_bytes",
    "rss_bytes",
    "errors",
    "dropped_events",
  ] as const;
  for (const key of figures) {
    overview[key] = steps.reduce((sum, step) => sum + (step.overview[key] ?? 0), 0);
  }
  if (steps.length > 1) overview.story = [];
  const scanned = steps.every((step) => step.overview.lost_bytes !== null);
  overview.lost_bytes = scanned
    ? steps.reduce((sum, step) => sum + (step.overview.lost_bytes ?? 0), 0)
    : null;

  const sites = new Map<string, Site>();
  for (const site of steps.flatMap((step) => step.sites)) {
    const key = site.stack.key + site.heap;
    const sum = { ...site };
    const earlier = sites.get(key);
    if (earlier) {
      for (const count of COUNTS) sum[count] += earlier[count];
      sum.marks |= earlier.marks & (MARKS.estimated | MARKS.uncertain);
    }
    sites.set(key, sum);
  }
  const errors = new Map<string, BadFree<Stack>>();
  for (const error of steps.flatMap((step) => step.errors)) {
    const { kind, heap, stack, free_stack, alloc_stack } = error;
    const key = [kind, heap, stack.key, free_stack?.key, alloc_stack?.key].join("\n");
    errors.set(key, { ...error, count: error.count + (errors.get(key)?.count ?? 0) });
  }
  const changed = [...sites.values()].filter((site) => COUNTS.some((count) => site[count] !== 0));
  return { overview, sites: changed, errors: [...errors.values()] };
}
