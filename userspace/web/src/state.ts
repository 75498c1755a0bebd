// All that decides what the page shows lives in its address, so a link restores the view.

export type Key =
  | "token"
  | "theme"
  | "every" // Seconds between refreshes.
  | "at" // The snapshot at which the view is paused.
  | "process"
  | "from" // With "to": the snapshots whose diff is shown.
  | "to"
  | "zoom" // Of the graph: "START-END", in milliseconds since 1970.
  | "summary" // "open" or "closed".
  | "tab"
  | "heap"
  | "search"
  | "empty" // "hidden" leaves out the sites with no live bytes.
  | "sort" // A column; with a "-" before it, in its other direction.
  | "site"
  | "weight"
  | "focus" // The path of functions that fills the flame graph, one to a line.
  | "function"
  | "map"; // Of the layout: "START-END", in bytes along the map.

export type Changes = Partial<Record<Key, string | number | undefined>>;

const KEPT_BETWEEN_PAGES: Key[] = ["token", "theme", "every", "at"];

/** An exported file may say where it opens. */
const start = (): string =>
  JSON.parse(document.getElementById("answer-start")?.textContent ?? '""');

class State {
  private values = new URLSearchParams(location.hash.slice(1) || start());
  private writing?: number;
  onChange = () => {};

  constructor() {
    addEventListener("hashchange", () => {
      clearTimeout(this.writing);
      this.values = new URLSearchParams(location.hash.slice(1));
      this.onChange();
    });
  }

  get(key: Key): string | undefined {
    return this.values.get(key) ?? undefined;
  }

  number(key: Key): number | undefined {
    const value = Number(this.get(key) || NaN);
    return Number.isFinite(value) ? value : undefined;
  }

  span(key: Key): [number, number] | undefined {
    const [start, end] = (this.get(key) ?? "").split("-").map(Number);
    return end > start && Number.isFinite(end) ? [start, end] : undefined;
  }

  /** What the user looks for, as it is compared. */
  get search(): string {
    return (this.get("search") ?? "").trim().toLowerCase();
  }

  /** The value if it is one of `choices`, and else the first of them. */
  choice<T extends string>(key: Key, choices: readonly T[]): T {
    return choices.find((choice) => choice === this.get(key)) ?? choices[0];
  }

  private changed(changes: Changes, values: URLSearchParams) {
    for (const [key, value] of Object.entries(changes)) {
      if (value === undefined || value === "") values.delete(key);
      else values.set(key, String(value));
    }
    return values;
  }

  /** A link to this page with those changes. */
  link(changes: Changes): string {
    return `#${this.changed(changes, new URLSearchParams(this.values))}`;
  }

  /** A link to another page. */
  pageLink(changes: Changes): string {
    const kept = Object.fromEntries(KEPT_BETWEEN_PAGES.map((key) => [key, this.get(key)]));
    return `#${this.changed({ ...kept, ...changes }, new URLSearchParams())}`;
  }

  set(changes: Changes) {
    clearTimeout(this.writing);
    history.replaceState(null, "", `#${this.changed(changes, this.values)}`);
    this.onChange();
  }

  /** For a gesture: browsers limit how often an address may change, so that waits for its end. */
  setSoon(changes: Changes) {
    this.changed(changes, this.values);
    clearTimeout(this.writing);
    this.writing = window.setTimeout(() => this.set({}), 200);
  }
}

export const state = new State();
