// Stacks whose bytes in use rise steadily within a process's life: the answer of `memprofctl leaks`.
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { formatBytes, formatChange, formatCount } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { sparkline } from "./sparkline.js";
import { KEPT, get, linkTo, pick, stackSelection } from "./state.js";
import { restOfRows, rowLimit, stackOf, table } from "./table.js";

/**
 * @typedef {object} Leak
 * @property {string} name
 * @property {import("./format.js").Frame[]} frames
 * @property {number} growth_bytes
 * @property {number} bytes_per_hour
 * @property {number} bytes
 * @property {number} processes
 * @property {string} service
 * @property {string} process the one in which it grew most
 * @property {number[]} trend
 */
/** @typedef {{rows: Leak[], row_count: number, growth_bytes: number, processes_examined: number}} LeaksAnswer */

const MAX_ROWS = 100;

/** @param {Leak} leak */
function exploreLink({ service, process, name }) {
  const heap = { service, process, profile: "last", metric: "inuse_bytes", function: name };
  const href = linkTo({ view: "explore", ...pick(KEPT), ...heap });
  return html("a", { href, title: `The last heap of process ${process}` }, "Explore");
}

/** @type {import("./table.js").Column<Leak>[]} */
const COLUMNS = [
  { title: "Stack", kind: "wide", cell: ({ frames }) => stackOf(frames) },
  { title: "Worst process", cell: ({ process }) => html("div", { class: "clipped", title: process }, process) },
  { title: "Trend", kind: "chart-cell", cell: ({ trend }) => sparkline(trend) },
  {
    title: "Growth",
    kind: "number",
    cell: (leak) => html("strong", { class: "more" }, formatChange(leak.growth_bytes, "bytes")),
  },
  { title: "Per hour", kind: "number", cell: (leak) => formatBytes(leak.bytes_per_hour) },
  { title: "In use", kind: "number", cell: ({ bytes }) => formatBytes(bytes) },
  { title: "Processes", kind: "number", cell: ({ processes }) => formatCount(processes) },
  { title: "", cell: exploreLink },
];

/** @type {import("./table.js").Column<Leak>} */
const SERVICE = { title: "Service", cell: ({ service }) => html("div", { class: "clipped", title: service }, service) };

/** @param {LeaksAnswer} answer */
function render({ rows, row_count: count, growth_bytes: growth, processes_examined: examined }) {
  if (rows.length === 0)
    return emptyState("Nothing grows steadily", "This takes several reports of bytes in use from one process.");
  const headline = figures([
    ["Steady growth", formatChange(growth, "bytes")],
    ["Stacks", formatCount(count)],
    ["Processes examined", formatCount(examined)],
  ]);
  return [
    headline,
    table(get("service") ? COLUMNS : COLUMNS.toSpliced(1, 0, SERVICE), rows),
    restOfRows(rows.length, count),
  ];
}

/** @type {import("./app.js").View} */
export const growingView = {
  title: "Growing",
  controls: ["service", "labels", "time", "stacks"],
  open(closed) {
    const panel = new Panel("Stacks that keep growing", closed);
    const update = () => panel.load("leaks", { ...stackSelection(), profile: null, limit: rowLimit(MAX_ROWS) }, render);
    return { elements: [panel.element], update };
  },
};
