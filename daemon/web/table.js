// Tables of an answer's rows.
import { assign, html } from "./dom.js";
import {
  fitName,
  formatAge,
  formatCount,
  formatPlace,
  formatShare,
  formatTime,
  formatValue,
  shortName,
} from "./format.js";
import { change, get } from "./state.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./format.js").Frame} Frame */
/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child | Child[]} cell
 * @property {"number" | "wide" | "chart-cell"} [kind] a wide column takes the room that the others leave, and a narrow
 *   window drops charts
 * @property {{order: "ascending" | "descending" | null, choose: () => void}} [sort]
 */

const MORE_ROWS_FACTOR = 4;
const HINTED_CALLERS = 3;
const NAME_LETTERS = 60;

/** @param {Column<any>} column */
function heading({ title, kind, sort }) {
  const content = sort ? html("button", { class: "link", onclick: sort.choose, "data-key": title }, title) : title;
  return html("th", { scope: "col", class: kind, "aria-sort": sort?.order }, content);
}

/**
 * @template Row
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {(row: Row) => import("./dom.js").Attributes} [attributes] of each row
 */
export function table(columns, rows, attributes = () => ({})) {
  const cells = (/** @type {Row} */ row) =>
    columns.map(({ title, kind, cell }) => html("td", { class: kind, "data-title": title }, cell(row)));
  const body = rows.map((row) => html("tr", attributes(row), cells(row)));
  const head = html("thead", {}, html("tr", {}, columns.map(heading)));
  return html("div", { class: "table" }, html("table", {}, head, html("tbody", {}, body)));
}

/**
 * How many rows to ask for.
 * @param {number} usual until the reader wants more
 */
export function rowLimit(usual) {
  return String(Math.max(usual, Number.parseInt(get("rows")) || 0));
}

/**
 * Says so if a table has only the first of an answer's rows, and offers more.
 * @param {number} shown
 * @param {number} all
 */
export function restOfRows(shown, all) {
  const showMore = () => change({ rows: String(MORE_ROWS_FACTOR * shown) }, { replace: true });
  const more = html("button", { class: "link", onclick: showMore, "data-key": "more" }, "Show more");
  const text = `These are the first ${formatCount(shown)} of ${formatCount(all)}. `;
  return shown < all && html("p", { class: "dim footer" }, text, more);
}

/**
 * A percentage over a bar.
 * @param {number} part
 * @param {number} whole
 */
export function shareBar(part, whole) {
  const bar = html("span", { class: "share" }, formatShare(part, whole));
  return assign(bar, { "--share": `${whole ? (100 * part) / whole : 0}%` });
}

/**
 * A value and its share.
 * @param {number} value
 * @param {string} unit
 * @param {number} total
 * @param {number} [error] the standard error of a value that is estimated from samples
 */
export function amountCell(value, unit, total, error) {
  const title = error ? `Estimated from samples, with a standard error of ${formatValue(error, unit)}` : null;
  return [html("span", { title }, formatValue(value, unit)), shareBar(value, total)];
}

/** @param {string} time */
export function ageCell(time) {
  return html("span", { title: formatTime(time) }, formatAge(Date.now() - Date.parse(time)));
}

/** @param {{file?: string, line?: number}} frame */
function placeOf({ file = "", line }) {
  const name = file.slice(file.lastIndexOf("/") + 1);
  return html("span", { class: "place", title: formatPlace({ file, line }) }, formatPlace({ file: name, line }));
}

/**
 * A stack's leaf, which opens to show all of it.
 * @param {Frame[]} frames leaf first
 */
export function stackOf(frames) {
  const line = (/** @type {Frame} */ frame) => [
    html("span", { class: "name", title: frame.function }, fitName(shortName(frame.function), NAME_LETTERS)),
    placeOf(frame),
    frame.inlined && html("span", { class: "place" }, "inlined"),
  ];
  const hint = frames.slice(1, 1 + HINTED_CALLERS).map((frame) => ` ← ${fitName(shortName(frame.function), 0)}`);
  const callers = frames.slice(1).map((frame) => html("li", {}, line(frame)));
  return html(
    "details",
    { class: "stack" },
    html("summary", {}, frames[0] && line(frames[0]), html("span", { class: "place hint" }, hint)),
    html("ol", {}, callers),
  );
}
