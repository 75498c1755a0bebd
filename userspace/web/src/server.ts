// The answers of `mlbpf web`.
import type { LayoutJson, Machine, Moment, Point, Range, SitesJson } from "./answers";
import { decodeSites } from "./answers";
import { Failure, Memory, NOT_FOUND, refusal, type Source, UNAVAILABLE } from "./source";
import { decodeStacks } from "./stacks";
import { state } from "./state";

const TIMEOUT_MS = 10_000;
const WORKING_TIMEOUT_MS = 600_000;

type Query = Record<string, string | number | undefined>;

export class Server implements Source {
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
        headers: { Authorization: `Bearer ${encodeURIComponent(state.get("token") ?? "")}` },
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

  async nearest(near: number) {
    return (await this.ask<Moment>("view/moment", { near })).snapshot;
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

  private async askSites(query: Query) {
    const json = await this.ask<Required<SitesJson>>("view/sites", query);
    return decodeSites(json, decodeStacks(json.table));
  }

  sites(process: string, at: number) {
    return this.memory.get("sites", [process, at], () => this.askSites({ process, at }));
  }

  change(process: string, wanted: Range) {
    const over = async (range: Range) => {
      return { ...(await this.askSites({ process, from: range[0], at: range[1] })), range };
    };
    return this.memory.get("change", [process, wanted], () =>
      over(wanted).catch(async (failure: Failure) => {
        if (failure.status !== NOT_FOUND) throw failure;
        return over([await this.nearest(wanted[0]), await this.nearest(wanted[1])]);
      }),
    );
  }

  layout(process: string, at: number) {
    return this.memory.get("layout", [process, at], async () => {
      const json = await this.ask<Required<LayoutJson>>("view/layout", { process, at });
      const stacks = decodeStacks(json.table);
      return { heaps: json.heaps, sites: json.sites.map((position) => stacks[position]) };
    });
  }

  async file(at: number, process?: string, [from, to]: Partial<Range> = []) {
    return (await this.ask<{ page: string }>("view/file", { at, process, from, to })).page;
  }

  async takeSnapshot(name: string) {
    await this.ask("snapshots", { name }, "POST");
  }
}
