// Stacks whose bytes in use rise steadily within a process's life: the answer of `memprofctl leaks`.
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { formatBytes, formatChange, formatCount, formatDuration } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { processLink, stateBadge } from "./process.js";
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
 * @property {string} metric
 * @property {number | null} hours_to_limit
 * @property {{state: import("./process.js").State}[]} leakers the worst first
 */
/** @typedef {{rows: Leak[], row_count: number, growth_bytes: number, processes_examined: number}} LeaksAnswer */

const MAX_ROWS = 100;
const HOUR_MS = 3_600_000;

/** @param {Leak} leak */
function exploreLink({ service, process, name, metric }) {
  const heap = { service, process, profile: "last", metric, function: name };
  const href = linkTo({ view: "explore", ...pick(KEPT), ...heap });
  return html("a", { href, title: `The last heap of process ${process}` }, "Explore");
}

/** @param {Leak} leak */
function worstProcess(leak) {
  const link = processLink(leak, { metric: leak.metric, function: leak.name });
  return [html("div", { class: "clipped" }, link), stateBadge(leak.leakers[0])];
}

/** @param {Leak} leak */
function rate({ bytes_per_hour: bytes, hours_to_limit: hours }) {
  return [
    formatBytes(bytes),
    hours !== null && html("div", { class: "place" }, `limit in ${formatDuration(hours * HOUR_MS)}`),
  ];
}

/** @type {import("./table.js").Column<Leak>[]} */
const COLUMNS = [
  { title: "Stack", kind: "wide", cell: ({ frames }) => stackOf(frames) },
  { title: "Worst process", cell: worstProcess },
  { title: "Trend", kind: "chart-cell", cell: ({ trend }) => sparkline(trend) },
  {
    title: "Growth",
    kind: "number",
    cell: (leak) => html("strong", { class: "more" }, formatChange(leak.growth_bytes, "bytes")),
  },
  { title: "Per hour", kind: "number", cell: rate },
  {
    title: "In use",
    kind: "number",
    cell: ({ bytes, metric }) => [
      formatBytes(bytes),
      metric === "mapped_bytes" && html("div", { class: "place" }, "mapped"),
    ],
  },
  { title: "Processes", kind: "number", cell: ({ processes }) => formatCount(processes) },
  { title: "", cell: exploreLink },
];

/** @type {import("./table.js").Column<Leak>} */
const SERVICE = { title: "Service", cell: ({ service }) => html("div", { class: "clipped", title: service }, service) };

/** @param {LeaksAnswer} answer */
function render({ rows, row_count: count, growth_bytes: growth, processes_examined: examined }) {
  if (rows.length === 0)
    return emptyState("Nothing grows steadily", "This takes at least eight reports of bytes in use from one process.");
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
