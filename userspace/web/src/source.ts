// What the page asks of its data, which a server or an exported file holds.
import type { Change, Layout, Machine, Moment, Point, Range, Sites } from "./answers";

/** An unchanged question gets the very same object again, so views can tell that nothing is new. */
export interface Source {
  readonly live: boolean;
  moment(at?: string): Promise<Moment>;
  /** The number of the kept snapshot that is nearest to that one. */
  nearest(snapshot: number): Promise<number>;
  machine(at: number): Promise<Machine>;
  series(process: string, at: number, zoom?: [number, number]): Promise<Point[]>;
  sites(process: string, at: number): Promise<Sites>;
  change(process: string, range: Range): Promise<Change>;
  layout(process: string, at: number): Promise<Layout>;
  takeSnapshot(name: string): Promise<void>;
  /** The page with its answers in it. It holds that range, and only that process if one is named. */
  file(at: number, process?: string, range?: Partial<Range>): Promise<string>;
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
export const UNAVAILABLE = 503;

export function refusal(json: { error: string; hint: string | null }): string {
  return json.hint ? `${json.error}. ${json.hint}` : json.error;
}

/** Keeps the last value of each slot, unless making it failed. */
export class Memory {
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
