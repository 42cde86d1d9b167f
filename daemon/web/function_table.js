// A sortable table of functions that is linked with the flame graph: both heed the search and the picked function.
import { html } from "./dom.js";
import { fitName, formatPlace, shortName } from "./format.js";
import { emptyState } from "./panel.js";
import { change, get } from "./state.js";
import { restOfRows, rowLimit, table } from "./table.js";

/** @typedef {{name: string, file?: string, line?: number, inlined?: boolean}} FunctionRow */
/**
 * @template Row
 * @typedef {import("./table.js").Column<Row> & {key?: string, size?: (row: Row) => number}} SortableColumn
 */

const MAX_ROWS = 300;
const NAME_LETTERS = 34;

/** The key of the column that the address bar sorts by, and whether against that column's usual direction. */
export function sorting() {
  return { key: get("sort").replace(/^-/, ""), reversed: get("sort").startsWith("-") };
}

/** The parameters of `top` and `diff` that choose the table's rows. */
export function rowParams() {
  return { match: get("search"), limit: rowLimit(MAX_ROWS) };
}

/** @param {FunctionRow} row */
function nameCell(row) {
  const picked = row.name === get("function");
  const attributes = {
    class: "link name",
    title: `${row.name}\n${formatPlace(row)}`,
    "aria-pressed": String(picked),
    "data-key": row.name,
  };
  const toggle = () => change({ function: picked ? null : row.name });
  return html("button", { ...attributes, onclick: toggle }, fitName(shortName(row.name), NAME_LETTERS));
}

/**
 * @template {FunctionRow} Row
 * @param {{rows: Row[], row_count: number}} answer
 * @param {SortableColumn<Row>[]} numbers those with a key sort by their size, largest first
 * @param {string} defaultKey
 */
export function functionTable({ rows, row_count: count }, numbers, defaultKey) {
  const { key, reversed } = { ...sorting(), key: sorting().key || defaultKey };
  /** @type {SortableColumn<Row>[]} */
  const columns = [...numbers, { title: "Function", key: "name", kind: "wide", cell: nameCell }];
  const size = columns.find((column) => column.key === key)?.size;
  const shown = rows.toSorted(
    (a, b) => (reversed ? -1 : 1) * (size ? size(b) - size(a) : a.name.localeCompare(b.name)),
  );
  if (shown.length === 0) return emptyState(get("search") ? "No function matches" : "No functions");
  for (const column of columns.filter((candidate) => candidate.key)) {
    const sorts = column.key === key;
    const choose = () => change({ sort: `${sorts && !reversed ? "-" : ""}${column.key}` });
    column.sort = { order: sorts ? (reversed === Boolean(size) ? "ascending" : "descending") : null, choose };
  }
  const marked = (/** @type {Row} */ row) => ({ class: row.name === get("function") && "picked" });
  return [table(columns, shown, marked), restOfRows(rows.length, count)];
}
