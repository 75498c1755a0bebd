// What a process opens on: where its memory is, and then its findings, types and holders.
import type { Entry, Sites, Story } from "./answers";
import { type Child, el, note, swatch } from "./dom";
import { size } from "./format";
import { findingTag, uncertainTag } from "./machine";
import { type Stack, stackColumns } from "./stacks";
import { treemap } from "./treemap";

const HOLDERS_LISTED = 8;
const PART_COLOURS: Record<string, string> = {
  "in use": "live",
  lost: "bad",
  "free in the allocator": "second",
  stacks: "third",
};

/** An entry's amounts change at each refresh, so it is known by its other words. */
const keyOf = ({ text }: Entry<Stack>) => text.replace(/\b[\d.,]+( \w+)?/g, "");
const opened = new Set<string>();

export function entryView(entry: Entry<Stack>, ...tags: Child[]): HTMLDetailsElement {
  const key = keyOf(entry) + (entry.stacks[0]?.[1].key ?? "");
  const details = el(
    "details",
    { class: "entry", open: opened.has(key) },
    el("summary", { "data-key": key }, ...tags, entry.text),
  );
  const fill = () => {
    if (!details.open) return void opened.delete(key);
    opened.add(key);
    if (details.children.length > 1) return;
    const missing =
      "No stack is known for it. A trace finds those of blocks that are lost or pile up.";
    details.append(entry.stacks.length > 0 ? stackColumns(entry.stacks) : note(missing));
  };
  fill();
  details.addEventListener("toggle", fill);
  return details;
}

function memoryBar(parts: Story<Stack>["memory"]): Child {
  const colourOf = (name: string) => PART_COLOURS[name] ?? "hatch";
  const piece = ([name, bytes]: [string, number]) =>
    bytes > 0 && el("i", { style: `flex-grow: ${bytes}; background: var(--${colourOf(name)})` });
  const legend = parts.map(([name, bytes]) => swatch(colourOf(name), `${size(bytes)} ${name}`));
  return (
    parts.length > 0 &&
    el(
      "div",
      { role: "group", "aria-label": "Where the memory is" },
      el("div", { class: "memory" }, ...parts.map(piece)),
      el("div", { class: "bar" }, ...legend),
    )
  );
}

function holdersView(holders: Story<Stack>["holders"]): Child[] {
  const entries = holders.map((holder) => entryView(holder));
  for (const entry of entries.slice(HOLDERS_LISTED)) entry.hidden = !entry.open;
  const tiles = holders.map((holder, i) => ({
    ...holder,
    open: () => {
      [entries[i].hidden, entries[i].open] = [false, true];
      entries[i].scrollIntoView({ block: "nearest" });
    },
  }));
  return [treemap("Treemap of holders", tiles), ...entries];
}

export function storyView({ overview, story }: Sites): Child[] {
  const lines = el(
    "div",
    { class: "story" },
    ...(overview.story ?? []).map((one) => el("p", {}, one)),
  );
  if (!story) return [lines];
  const part = (title: string, count: number, children: Child[]) =>
    count > 0 &&
    el("div", { role: "group", "aria-label": title }, el("h2", {}, title), ...children);
  const { findings, types, holders } = story;
  return [
    memoryBar(story.memory),
    lines,
    part(
      "Findings",
      findings.length,
      findings.map((one) => entryView(one, findingTag(one.kind), one.uncertain && uncertainTag())),
    ),
    el(
      "div",
      { class: "columns" },
      part(
        "Types",
        types.length,
        types.map((one) => entryView(one)),
      ),
      part("Holders", holders.length, holdersView(holders)),
    ),
  ];
}
