// The table of sites, with the stack of the chosen one beside it.
import { MARKS, type Site } from "./answers";
import { type Child, el, note, tag } from "./dom";
import { count, counted, signed, weightOf } from "./format";
import { type Call, functionName, stackList, type TreeLink } from "./stacks";
import { state } from "./state";
import { type Column, table } from "./table";

/** The trees open with a weight by which a site of that function counts. */
export function treeLinkAmong(sites: Site[]): TreeLink {
  let byName: Map<string, Site> | undefined;
  return (name) => {
    if (!byName) {
      byName = new Map();
      for (const site of sites.filter((one) => one.live !== 0 || one.allocs !== 0)) {
        for (const call of site.stack.calls) {
          if (site.live !== 0 || !byName.has(call.name)) byName.set(call.name, site);
        }
      }
    }
    const site = byName.get(name);
    return site && { heap: site.heap, weight: site.live !== 0 ? "live" : "allocations" };
  };
}

/** The sites of one heap with the search in a function, a place or a path of their stack. */
export function matchingSites(sites: Site[], heap: string): Site[] {
  const ofHeap = sites.filter((site) => site.heap === heap);
  const wanted = state.search;
  if (!wanted) return ofHeap;
  const verdicts = new Map<Call, boolean>();
  const matches = (call: Call) => {
    let found = verdicts.get(call);
    if (found === undefined) {
      found = `${call.name}\n${call.place}\n${call.path}`.toLowerCase().includes(wanted);
      verdicts.set(call, found);
    }
    return found;
  };
  return ofHeap.filter((site) => site.stack.calls.some(matches));
}

function siteTags({ lost, lostBlocks, marks }: Site): Child[] {
  return [
    (lost > 0 || lostBlocks > 0) && tag("leak", "bad"),
    !!(marks & MARKS.growing) && tag("growing", "warn"),
    !!(marks & MARKS.estimated) && tag("estimated"),
    !!(marks & MARKS.uncertain) &&
      tag("uncertain", "", "A dropped event or unread memory could explain it"),
    !!(marks & MARKS.suppressed) && tag("suppressed"),
  ];
}

export function sitesView(matching: Site[], heap: string, isChange: boolean): Child[] {
  const hidesEmpty = state.get("empty") === "hidden";
  const sites = hidesEmpty ? matching.filter((site) => site.live !== 0) : matching;
  const weight = isChange ? signed(weightOf(heap)) : weightOf(heap);
  const number = isChange ? signed(count) : count;
  const figure = (
    title: string,
    value: (site: Site) => number,
    format: typeof count,
  ): Column<Site> => {
    return { title, numeric: true, value, cell: (site) => format(value(site)) };
  };
  const lost = (site: Site) =>
    site.marks & MARKS.scanned
      ? el("span", { class: site.lost > 0 && "lost" }, weight(site.lost))
      : el("span", { class: "faint" }, "not scanned");
  const columns: Column<Site>[] = [
    {
      title: "Site",
      value: (site) => site.stack.calls[0].name,
      cell: (site) => {
        const [call] = site.stack.calls;
        return [
          functionName(call),
          el("span", { class: "place", title: call.path }, call.place),
          ...siteTags(site),
        ];
      },
    },
    { title: "Lost", numeric: true, value: (site) => site.lost, cell: lost },
    figure("Live", (site) => site.live, weight),
    figure("Blocks", (site) => site.blocks, number),
    figure("Allocations", (site) => site.allocs, number),
    figure("Frees", (site) => site.frees, number),
  ];
  if (sites.length === 0)
    return [note(isChange ? "No site that matches has changed." : "No site matches.")];

  const rows = [...sites].sort((a, b) => b.lost - a.lost || b.live - a.live);
  const chosenKey = state.get("site");
  const chosen = rows.find((site) => site.stack.key === chosenKey) ?? rows[0];
  const key = (site: Site) => site.stack.key;
  const open = (site: Site) => state.set({ site: key(site) });
  const lostAmount = `${weightOf(heap)(chosen.lost)} in ${counted(chosen.lostBlocks, "block")}`;
  const details = el(
    "aside",
    { class: "side", "aria-label": "Chosen site" },
    el("h2", {}, "Allocated at"),
    stackList(chosen.stack, treeLinkAmong([chosen])),
    chosen.lostBlocks > 0 &&
      el("p", {}, `Nothing points to ${lostAmount}${isChange ? ", lost in this range" : ""}.`),
    chosen.possible > 0 && el("p", {}, `Possibly lost: ${weight(chosen.possible)}.`),
  );
  const total = sites.reduce((sum, site) => sum + site.live, 0);
  return [
    el(
      "p",
      { class: "note total" },
      `${weight(total)} in all, at ${counted(sites.length, "site")}.`,
    ),
    el(
      "div",
      { class: "split" },
      table({ label: "Sites", columns, rows, key, open, chosen }),
      details,
    ),
  ];
}
