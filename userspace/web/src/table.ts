// A table that sorts by the column in the page's state, and draws only its first rows.
import { button, type Child, el, note } from "./dom";
import { count } from "./format";
import { state } from "./state";

export interface Column<Row> {
  title: string;
  cell: (row: Row) => Child | Child[];
  /** Numbers sort from the largest, and text from A. */
  value: (row: Row) => number | string;
  numeric?: boolean;
}

export interface Table<Row> {
  label: string;
  columns: Column<Row>[];
  /** In the order that holds until a column is chosen, and among equals. */
  rows: Row[];
  key: (row: Row) => string;
  open: (row: Row) => void;
  chosen?: Row;
}

const ROWS_AT_ONCE = 100;

function sorted<Row>(rows: Row[], column: Column<Row>, reversed: boolean): Row[] {
  const direction = !column.numeric !== reversed ? 1 : -1;
  return rows
    .map((row) => ({ row, value: column.value(row) }))
    .sort((a, b) => direction * (a.value < b.value ? -1 : a.value > b.value ? 1 : 0))
    .map(({ row }) => row);
}

/** Kept across refreshes, by the table's label. */
const rowsWanted = new Map<string, number>();

export function table<Row>({ label, columns, rows, key, open, chosen }: Table<Row>): HTMLElement {
  const sort = state.get("sort") ?? "";
  const reversed = sort.startsWith("-");
  const sortedBy = columns.find((column) => column.title === sort.slice(reversed ? 1 : 0));
  const ordered = sortedBy ? sorted(rows, sortedBy, reversed) : rows;

  const heading = (column: Column<Row>) => {
    const order = !column.numeric !== reversed ? "ascending" : "descending";
    const choose = () => state.set({ sort: (sort === column.title ? "-" : "") + column.title });
    return el(
      "th",
      { class: column.numeric && "number", "aria-sort": column === sortedBy && order },
      button(column.title, choose, { class: "link" }),
    );
  };
  const line = (row: Row) =>
    el(
      "tr",
      {
        tabindex: "0",
        "data-key": key(row),
        "aria-current": row === chosen && "true",
        click: () => open(row),
        keydown: (event: KeyboardEvent) => event.key === "Enter" && open(row),
      },
      ...columns.map((column) =>
        el("td", { class: column.numeric && "number" }, ...[column.cell(row)].flat()),
      ),
    );

  const body = el("tbody");
  const rest = note();
  const fill = (wanted: number) => {
    rowsWanted.set(label, wanted);
    body.append(...ordered.slice(body.children.length, wanted).map(line));
    rest.hidden = wanted >= rows.length;
    rest.replaceChildren(
      `${count(wanted)} of ${count(rows.length)} shown. `,
      button("Show more", () => fill(wanted + ROWS_AT_ONCE)),
    );
  };
  fill(rowsWanted.get(label) ?? ROWS_AT_ONCE);
  const head = el("thead", {}, el("tr", {}, ...columns.map(heading)));
  return el("div", { class: "rows" }, el("table", { "aria-label": label }, head, body), rest);
}

/** Moves the keyboard's focus down or up the table on the page. */
export function stepThroughRows(step: number) {
  const rows = [...document.querySelectorAll<HTMLElement>("tr[data-key]")];
  const now = rows.findIndex((row) => row === document.activeElement);
  rows[Math.max(now + step, 0)]?.focus();
}
