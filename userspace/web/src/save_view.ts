// Saves the page as one file, which opens on the present view.
import { el, markupOf } from "./dom";
import { source } from "./open_source";
import { state } from "./state";

export async function saveView(at: number) {
  const page = await source.file(at, state.get("process"), [
    state.number("from"),
    state.number("to"),
  ]);
  // A link has every "<" escaped.
  const start = JSON.stringify(state.link({ token: "", at: "", every: "" }).slice(1));
  const answer = el("script", { type: "application/json", id: "answer-start" }, start);
  const href = URL.createObjectURL(new Blob([page, markupOf(answer)], { type: "text/html" }));
  el("a", { href, download: `mlbpf-${at}.html` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
