// Building the page. Strings only ever become text nodes or attribute values.
import { type Key, state } from "./state";

export type Child = Node | string | false | null | undefined;
type Attributes = Record<string, string | boolean | undefined | ((event: never) => void)>;

const present = (children: Child[]) => children.filter((child): child is Node | string => !!child);

/** An attribute whose value is a function, such as `click`, listens for that event. */
export function el<K extends keyof HTMLElementTagNameMap>(
  tag: K,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[K] {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value as EventListener);
    else if (value) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

/** A part of the page that is built again only when what it shows has changed. */
export class Slot {
  readonly element: HTMLElement;
  private inputs?: unknown[];

  constructor(className = "") {
    this.element = el("div", { class: className });
  }

  /** The keyboard's focus moves to the new element with the same `data-key`. */
  show(inputs: unknown[], build: () => Child[]) {
    const shown = this.inputs;
    if (shown?.length === inputs.length && inputs.every((one, i) => one === shown[i])) return;
    const active = document.activeElement;
    const key = this.element.contains(active) && active?.getAttribute("data-key");
    const children = present(build());
    this.inputs = inputs;
    this.element.replaceChildren(...children);
    if (!key) return;
    const same = this.element.querySelector<HTMLElement>(`[data-key="${CSS.escape(key)}"]`);
    same?.focus({ preventScroll: true });
  }
}

export function button(text: string, click: () => void, attributes: Attributes = {}) {
  return el("button", { type: "button", "data-key": text, click, ...attributes }, text);
}

/** For what must not happen twice: it ignores a double click's second, and any while it works. */
export function slowButton(text: string, work: () => Promise<void>) {
  let isWorking = false;
  const click = async (event: MouseEvent) => {
    if (isWorking || event.detail > 1) return;
    isWorking = true;
    await work().finally(() => (isWorking = false));
  };
  return el("button", { type: "button", "data-key": text, click }, text);
}

/** `options` are pairs of a value and its text. */
export function select(
  label: string,
  options: [string, string][],
  chosen: string,
  choose: (value: string) => void,
) {
  const list = el(
    "select",
    { "aria-label": label, "data-key": label, change: () => choose(list.value) },
    ...options.map(([value, text]) => new Option(text, value, false, value === chosen)),
  );
  return el("label", {}, `${label} `, list);
}

export function checkbox(label: string, checked: boolean, choose: (checked: boolean) => void) {
  const change = () => choose(box.checked);
  const box = el("input", { type: "checkbox", "data-key": label, checked, change });
  return el("label", {}, box, ` ${label}`);
}

/** It is never rebuilt, so that a refresh does not disturb typing. */
export class SearchBox {
  readonly element: HTMLInputElement;

  constructor(
    label: string,
    private readonly key: Key = "search",
  ) {
    const input = () => state.set({ [key]: this.element.value });
    this.element = el("input", { type: "search", "aria-label": label, placeholder: label, input });
  }

  update() {
    const value = state.get(this.key) ?? "";
    if (this.element.value !== value) this.element.value = value;
  }
}

export const tag = (text: string, tone = "", title?: string) =>
  el("span", { class: `tag ${tone}`, title }, text);

export const note = (...children: Child[]) => el("p", { class: "note" }, ...children);

/** A colour of the present theme, for drawing on a canvas. */
export const colour = (name: string) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

export const swatch = (name: string, text: string) =>
  el("span", {}, el("i", { class: "swatch", style: `background: var(--${name})` }), text);

/** For a file to save. Reading markup is safe, unlike writing it. */
// eslint-disable-next-line no-restricted-properties
export const markupOf = (element: Element) => element.outerHTML;
