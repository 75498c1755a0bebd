// The first page: processes ranked by their problems, and recent findings.
import type { Machine, Moment, Overview } from "./answers";
import { type Child, el, note, SearchBox, Slot, tag } from "./dom";
import { count, counted, size, time, words } from "./format";
import { source } from "./open_source";
import { state } from "./state";
import { type Column, table } from "./table";

const FINDINGS_SHOWN = 50;

export function problemTags(process: Overview): Child[] {
  const { findings, uncertain, check, reason, unjudged_bytes: unjudged } = process.outcome;
  return [
    ...findings.map((kind) => tag(words(kind), "bad")),
    uncertain && tag("uncertain", "warn"),
    check === "failed" && tag("not checked", "bad", reason ?? ""),
    unjudged > 0 && tag(`${size(unjudged)} not judged`, "", reason ?? ""),
    process.growing && tag("growing", "warn"),
    process.dropped_events > 0 &&
      tag(`${counted(process.dropped_events, "event")} dropped`, "warn"),
    process.ended && tag("ended"),
  ];
}

export const titleOf = ({ command, pid, workload }: Overview) =>
  `${command} (pid ${pid}${workload ? `, ${workload}` : ""})`;

export const findingTag = (kind: string) => tag(words(kind), kind === "growing" ? "warn" : "bad");
export const uncertainTag = () => tag("uncertain");

const isUnseen = (process: Overview) => process.coverage === "counters" && !process.inspected;
const unknown = (text: string, why: string) => el("span", { class: "faint", title: why }, text);

/** What was not traced or scanned must not read as zero. */
export function liveCell(process: Overview, format = size): Child {
  if (isUnseen(process)) {
    return unknown("not traced", process.coverage_reason);
  }
  return (
    (process.coverage === "sampled" && !process.inspected ? "about " : "") +
    format(process.live_bytes)
  );
}

export function lostCell(process: Overview, format = size): Child {
  if (process.lost_bytes === null) return unknown("not scanned", process.scan_note);
  return el("span", { class: process.lost_bytes > 0 && "lost" }, format(process.lost_bytes));
}

const COLUMNS: Column<Overview>[] = [
  {
    title: "Process",
    value: (one) => one.command,
    cell: (one) => [el("b", { title: one.exe }, one.command), ...problemTags(one)],
  },
  { title: "Pid", numeric: true, value: (one) => one.pid, cell: (one) => String(one.pid) },
  {
    title: "Belongs to",
    value: (one) => one.workload || (one.user ?? ""),
    cell: (one) => el("span", { title: one.user && `User ${one.user}` }, one.workload || one.user),
  },
  {
    title: "Coverage",
    value: (one) => one.coverage,
    cell: (one) => [
      one.coverage,
      one.coverage_reason && el("span", { class: "faint" }, `: ${one.coverage_reason}`),
    ],
  },
  {
    title: "Lost",
    numeric: true,
    value: (one) => one.lost_bytes ?? -1,
    cell: (one) => lostCell(one),
  },
  { title: "Live", numeric: true, value: (one) => one.live_bytes, cell: (one) => liveCell(one) },
  {
    title: "RSS",
    numeric: true,
    value: (one) => one.rss_bytes,
    cell: (one) => size(one.rss_bytes),
  },
  {
    title: "Errors",
    numeric: true,
    value: (one) => one.errors,
    cell: (one) => (one.coverage === "counters" ? unknown("?", "not traced") : count(one.errors)),
  },
  { title: "Trend", value: (one) => one.trend, cell: (one) => one.trend },
];

const NOT_YET =
  "The service had not looked into any process when it took this snapshot. It starts within " +
  "seconds, and shows what it finds in its next snapshot. “Snapshot now” takes one at once.";

function findingList(machine: Machine, isService: boolean): Child[] {
  const names = new Map(machine.processes.map((one) => [one.id, titleOf(one)]));
  const items = machine.findings
    .slice(0, FINDINGS_SHOWN)
    .map(({ process, kind, text, uncertain }) => {
      const tab = kind.endsWith("-free") || kind === "overflow" ? "errors" : undefined;
      return el(
        "li",
        {},
        el(
          "a",
          { href: state.pageLink({ process, tab }), "data-key": process + text },
          names.get(process),
        ),
        el("span", {}, findingTag(kind)),
        el("span", {}, text, uncertain && uncertainTag()),
      );
    });
  const since = machine.findings_since;
  const untraced = machine.processes.filter(isUnseen).length;
  const more = machine.findings.length - items.length;
  return [
    el("h2", {}, since === null ? "Recent findings" : `Recent findings, since ${time(since)}`),
    machine.trend && el("p", {}, `The machine is ${machine.trend}.`),
    items.length > 0 ? el("ul", { class: "findings" }, ...items) : note("None in what was traced."),
    more > 0 && note(`And ${count(more)} more.`),
    untraced > 0 && note(`Leaks are unknown in ${counted(untraced, "process")} not traced.`),
    isService && untraced === machine.processes.length && note(NOT_YET),
  ];
}

export class MachinePage {
  private readonly search = new SearchBox("Search processes");
  private readonly memory = el("span", { class: "faint" });
  private readonly processes = new Slot();
  private readonly findings = new Slot("recent");
  readonly element = el(
    "section",
    {},
    this.findings.element,
    el("div", { class: "bar" }, el("h1", {}, "Processes"), this.search.element, this.memory),
    this.processes.element,
  );

  async update(moment: Moment, isCurrent: () => boolean) {
    const machine = await source.machine(moment.snapshot);
    if (!isCurrent()) return;
    document.title = "mlbpf";
    this.search.update();
    const memory = `${size(machine.available_bytes)} of ${size(machine.total_bytes)} available`;
    this.memory.textContent = [machine.host, machine.total_bytes > 0 && memory]
      .filter(Boolean)
      .join(": ");
    const { search } = state;
    this.processes.show([machine, search, state.get("sort")], () => {
      const rows = machine.processes.filter((one) =>
        `${one.command} ${one.pid} ${one.exe} ${one.workload ?? ""} ${one.user ?? ""}`
          .toLowerCase()
          .includes(search),
      );
      const open = (one: Overview) => (location.hash = state.pageLink({ process: one.id }));
      return [
        table({ label: "Processes", columns: COLUMNS, rows, key: (one) => one.id, open }),
        rows.length === 0 && note("No process matches."),
      ];
    });
    this.findings.show([machine, state.pageLink({})], () => findingList(machine, moment.service));
  }
}
