// Hosts and processes by memory, with their state.
import { coverageOf } from "./catalog.js";
import { Choice } from "./controls.js";
import { html } from "./dom.js";
import { counted, formatBytes } from "./format.js";
import { HostsPanel } from "./hosts_panel.js";
import { MemoryPanel } from "./memory_panel.js";
import { metricTitle } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { limitCell, processLink, stateBadge } from "./process.js";
import { change, get, pick, selection } from "./state.js";
import { ageCell, restOfRows, rowLimit, table } from "./table.js";

/** @typedef {import("./process.js").Process} Process */

const MAX_ROWS = 100;
const STATES = Object.entries({ "": "any", running: "running", exited: "exited", vanished: "vanished" });
const ORDERS = Object.entries({ limit: "Share of the limit", newest: "Newest" });
const RANKINGS = ["resident_bytes", "inuse_bytes", "mapped_bytes"];

/**
 * @param {string} title
 * @param {(process: Process) => number | null | undefined} bytesOf
 * @returns {import("./table.js").Column<Process>}
 */
function bytesColumn(title, bytesOf) {
  const cell = (/** @type {Process} */ process) => {
    const bytes = bytesOf(process);
    return typeof bytes === "number" ? formatBytes(bytes) : null;
  };
  return { title, kind: "number", cell };
}

/** @param {Process} process */
function nameCell(process) {
  const note = [!get("service") && process.service, process.command].filter(Boolean).join(" · ");
  return [processLink(process, pick(["from", "to"])), html("div", { class: "place clipped-line", title: note }, note)];
}

/** @type {import("./table.js").Column<Process>[]} */
const COLUMNS = [
  { title: "Process", kind: "wide", cell: nameCell },
  { title: "State", cell: stateBadge },
  bytesColumn("Resident", (process) => process.resident_bytes),
  bytesColumn("Peak resident", (process) => process.peak_resident_bytes),
  { title: "Limit", kind: "number", cell: limitCell },
  bytesColumn("Heap", ({ totals }) => totals.inuse_bytes),
  bytesColumn("Peak heap", (process) => process.peak_inuse_bytes),
  bytesColumn("Mapped", ({ totals }) => totals.mapped_bytes),
  { title: "Last report", kind: "number", cell: (process) => ageCell(process.last_time) },
];

/** @param {{processes: Process[], row_count: number}} answer */
function processTable({ processes, row_count: count }) {
  if (processes.length === 0) return emptyState("No processes");
  const measured = COLUMNS.filter(({ cell }) => processes.some((process) => cell(process) !== null));
  return [table(measured, processes), restOfRows(processes.length, count)];
}

/** @type {import("./app.js").View} */
export const processesView = {
  title: "Processes",
  controls: ["service", "labels", "time"],
  drops: ["process", "profile"],
  open(closed) {
    const state = new Choice("State", (value) => change({ state: value }));
    const rank = new Choice("Rank by", (value) => change({ rank: value }));
    const processes = new Panel("Processes", closed, state.element, rank.element);
    const [hosts, memory] = [new HostsPanel(closed), new MemoryPanel(closed)];
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      const asked = { ...selection(), profile: null };
      const coverage = await coverageOf(asked);
      if (outdated.aborted) return;
      const metrics = RANKINGS.filter((name) => coverage?.metrics.includes(name));
      const metric = metrics.find((name) => name === get("rank")) ?? metrics.at(0);
      const hasLimits = metrics.includes("resident_bytes") && ["", "running"].includes(get("state"));
      const orders = ORDERS.filter(([name]) => name !== "limit" || hasLimits);
      const sort = orders.find(([name]) => name === get("rank"))?.[0] ?? (metric ? "memory" : "newest");
      state.offer(STATES, get("state"));
      /** @type {import("./controls.js").Choices} */
      const rankings = metrics.map((name) => [name, metricTitle(name)]);
      rank.offer([...rankings, ...orders], metric && sort === "memory" ? metric : sort);
      const params = { ...asked, ...pick(["state"]), sort, metric, limit: rowLimit(MAX_ROWS) };
      processes.load("processes", params, (answer) => {
        processes.subtitle.textContent = counted(answer.row_count, "process", "processes");
        return processTable(answer);
      });
      if (metrics.includes("resident_bytes")) memory.update(asked);
      else memory.hide();
      if (metric) hosts.update(asked, metric);
      else hosts.hide();
    };
    return { elements: [html("div", { class: "halves" }, memory.element, hosts.element), processes.element], update };
  },
};
