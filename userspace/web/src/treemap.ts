// Tiles whose areas are as their bytes.
import { el } from "./dom";
import { size } from "./format";

export interface Tile {
  name: string;
  text: string;
  bytes: number;
  open: () => void;
}

const sum = (tiles: Tile[]) => tiles.reduce((bytes, tile) => bytes + tile.bytes, 0);

/** Halves the tiles by their bytes, across the longer side. `aspect` is width over height. */
function divide(tiles: Tile[], aspect: number, share: number): HTMLElement {
  const style = `flex-grow: ${share}`;
  if (tiles.length === 1) {
    const [{ name, text, bytes, open }] = tiles;
    const label = el("span", {}, el("b", {}, name), ` ${size(bytes)}`);
    return el("button", { type: "button", title: text, style, click: open }, label);
  }
  let cut = 1;
  while (cut < tiles.length - 1 && 2 * sum(tiles.slice(0, cut + 1)) <= sum(tiles)) ++cut;
  const halves = [tiles.slice(0, cut), tiles.slice(cut)].map((half) => {
    const part = sum(half) / sum(tiles);
    return divide(half, aspect > 1 ? aspect * part : aspect / part, part);
  });
  return el("div", { class: aspect > 1 ? "across" : "down", style }, ...halves);
}

/** The tiles come largest first. */
export function treemap(label: string, all: Tile[]) {
  const tiles = all.filter((tile) => tile.bytes > 0);
  const attributes = { class: "treemap", role: "group", "aria-label": label };
  return tiles.length > 0 && el("div", attributes, divide(tiles, 3, 1));
}
