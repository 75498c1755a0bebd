// Where the page's data comes from: a server, or the answers inside an exported file.
import type { Layout, LayoutJson, Machine, Moment, Point, Sites, SitesJson } from "./answers";
import { decodeSites, sumChanges } from "./answers";
import { decodeStacks, type Stack, type TableJson } from "./stacks";
import { state } from "./state";

/** An unchanged question gets the very same object again, so views can tell that nothing is new. */
export interface Source {
  readonly live: boolean;
  moment(at?: string): Promise<Moment>;
  machine(at: number): Promise<Machine>;
  series(process: string, at: number, zoom?: [number, number]): Promise<Point[]>;
  /** With `from`, the change since that snapshot. */
  sites(process: string, at: number, from?: number): Promise<Sites>;
  layout(process: string, at: number): Promise<Layout>;
  takeSnapshot(name: string): Promise<void>;
}

/** `status` is HTTP's. */
export class Failure extends Error {
  constructor(
    message: string,
    readonly status = 400,
  ) {
    super(message);
  }

  /** The server cannot be reached, as opposed to refusing. */
  get lost() {
    return this.status === UNAVAILABLE;
  }
}

export const NOT_FOUND = 404;
const UNAVAILABLE = 503;
const TIMEOUT_MS = 10_000;
const WORKING_TIMEOUT_MS = 600_000;

type Query = Record<string, string | number | undefined>;

function refusal(json: { error: string; hint: string | null }): string {
  return json.hint ? `${json.error}. ${json.hint}` : json.error;
}

/** Keeps the last value of each slot, unless making it failed. */
class Memory {
  private readonly slots = new Map<string, { key: string; value: Promise<unknown> }>();

  get<T>(slot: string, question: unknown, make: () => Promise<T>): Promise<T> {
    const key = JSON.stringify(question);
    const known = this.slots.get(slot);
    if (known?.key === key) return known.value as Promise<T>;
    const value = make();
    this.slots.set(slot, { key, value });
    value.catch(() => this.slots.get(slot)?.value === value && this.slots.delete(slot));
    return value;
  }

  clear() {
    this.slots.clear();
  }
}

class Server implements Source {
  readonly live = true;
  private readonly memory = new Memory();

  private async ask<T>(route: string, query: Query, method = "GET"): Promise<T> {
    const given = Object.entries(query).filter(([, value]) => value !== undefined);
    const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
    let response: Response;
    let json;
    try {
      response = await fetch(`api/v1/${route}?${search}`, {
        method,
        headers: { Authorization: `Bearer ${state.get("token") ?? ""}` },
        signal: AbortSignal.timeout(route === "view/moment" ? TIMEOUT_MS : WORKING_TIMEOUT_MS),
      });
      json = await response.json();
    } catch {
      throw new Failure("mlbpf web does not answer", UNAVAILABLE);
    }
    if (response.ok) return json;
    if (response.status === 401) {
      throw new Failure(
        "this link's token is missing or wrong. Open the link that mlbpf web printed.",
      );
    }
    if (response.status !== UNAVAILABLE) throw new Failure(refusal(json), response.status);
    // The service may come back with another history, whose snapshots have the same numbers.
    this.memory.clear();
    throw new Failure(json.error, UNAVAILABLE);
  }

  moment(at?: string) {
    return this.ask<Moment>("view/moment", { at });
  }

  machine(at: number) {
    return this.memory.get("machine", at, () => this.ask<Machine>("view/machine", { at }));
  }

  series(process: string, at: number, zoom?: [number, number]) {
    const query = { process, at, start: zoom?.[0], end: zoom?.[1] };
    return this.memory.get("series", query, async () => {
      return (await this.ask<{ points: Point[] }>("view/series", query)).points;
    });
  }

  sites(process: string, at: number, from?: number) {
    const query = { process, at, from };
    return this.memory.get(from === undefined ? "sites" : "change", query, async () => {
      const json = await this.ask<Required<SitesJson>>("view/sites", query);
      return decodeSites(json, decodeStacks(json.table));
    });
  }

  layout(process: string, at: number) {
    return this.memory.get("layout", [process, at], async () => {
      const json = await this.ask<Required<LayoutJson>>("view/layout", { process, at });
      const stacks = decodeStacks(json.table);
      return { heaps: json.heaps, sites: json.sites.map((position) => stacks[position]) };
    });
  }

  async takeSnapshot(name: string) {
    await this.ask("snapshots", { name }, "POST");
  }
}

class ExportedFile implements Source {
  readonly live = false;
  private readonly memory = new Memory();
  private table?: Stack[];

  private read<T>(name: string): T {
    const text = document.getElementById(`answer-${name}`)?.textContent;
    if (!text) throw new Failure("this file does not hold that process, or was cut short");
    const json = JSON.parse(text);
    if (json.error) throw new Failure(refusal(json));
    return json;
  }

  private stacks() {
    return (this.table ??= decodeStacks(this.read<TableJson>("table")));
  }

  async moment() {
    return this.read<Moment>("moment");
  }

  machine() {
    return this.memory.get("machine", "", async () => this.read<Machine>("machine"));
  }

  series(process: string) {
    return this.memory.get("series", process, async () => {
      return this.read<{ points: Point[] }>(`series-${process}`).points;
    });
  }

  sites(process: string, at: number, from?: number) {
    if (from === undefined) {
      return this.memory.get("sites", process, async () => {
        const id = this.read<Record<string, string>>("ids")[process] ?? process;
        return decodeSites(this.read<SitesJson>(`sites-${id}`), this.stacks());
      });
    }
    return this.memory.get("change", [process, at, from], async () => {
      const steps = this.read<{ snapshot: number; change: SitesJson }[]>(`steps-${process}`)
        .filter((step) => step.snapshot > from && step.snapshot <= at)
        .map((step) => decodeSites(step.change, this.stacks()));
      if (steps.length === 0) throw new Failure("this file holds no snapshots in that range");
      return sumChanges(steps);
    });
  }

  layout(process: string) {
    return this.memory.get("layout", process, async () => {
      const json = this.read<LayoutJson>(`layout-${process}`);
      return { heaps: json.heaps, sites: json.sites.map((position) => this.stacks()[position]) };
    });
  }

  async takeSnapshot() {
    throw new Failure("a file cannot take a snapshot");
  }
}

export const source: Source = document.getElementById("answer-moment")
  ? new ExportedFile()
  : new Server();
