// The first screen: what needs attention, and every service with its trend, or how to send a first profile.
import { AttentionPanel } from "./attention_panel.js";
import { knownServices } from "./catalog.js";
import { commandLine, memprofctlLine } from "./command_line.js";
import { searchField } from "./controls.js";
import { html } from "./dom.js";
import { counted, formatBytes, formatCount, formatDuration, formatValue } from "./format.js";
import { metricTitle } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { sparkline } from "./sparkline.js";
import { get, linkTo } from "./state.js";
import { ageCell, table } from "./table.js";

/**
 * @typedef {object} Service
 * @property {string} service
 * @property {number} profiles
 * @property {number} processes
 * @property {string} last_time
 * @property {string[]} sources
 * @property {number | null} inuse_bytes
 * @property {number | null} resident_bytes
 * @property {number} running
 * @property {string} metric
 * @property {string} unit
 * @property {{start_ms: number, step_ms: number, values: (number | null)[]}} trend
 */

function firstSteps() {
  return emptyState(
    "No profiles yet",
    html("p", {}, "On the daemon's machine, run any program under the sampler:"),
    commandLine(["memprofctl", "run", "--", "./my-program"]),
    html("p", {}, "Or send a heap profile from MemProf, jemalloc, gperftools or Go, with the program that wrote it:"),
    memprofctlLine("push", "--service", "my-service", "--binary", "./my-program", "PROFILE"),
  );
}

/**
 * @param {string} value
 * @param {string} what
 */
function captioned(value, what) {
  return [html("strong", {}, value), html("div", { class: "place" }, what)];
}

/** @param {Service} service */
function latest({ inuse_bytes: inUse, trend, metric, unit }) {
  if (inUse !== null) return captioned(formatBytes(inUse), "in use");
  const value = trend.values.findLast((candidate) => candidate !== null) ?? 0;
  const what = metricTitle(metric)
    .toLowerCase()
    .replace(/^bytes /, "");
  return captioned(
    formatValue(value, unit),
    trend.values.length > 1 ? `${what} in ${formatDuration(trend.step_ms)}` : what,
  );
}

/** @param {Service} service */
function processesCell({ service, processes, running }) {
  const link = html("a", { href: linkTo({ view: "processes", service }) }, formatCount(processes));
  return [link, running > 0 && html("div", { class: "place" }, `${formatCount(running)} running`)];
}

/** @type {import("./table.js").Column<Service>[]} */
const COLUMNS = [
  {
    title: "Service",
    kind: "wide",
    cell: ({ service, sources }) => [
      html("a", { class: "service", title: service, href: linkTo({ view: "explore", service }) }, service),
      html("div", { class: "place" }, sources.join(", ")),
    ],
  },
  {
    title: "Trend",
    kind: "chart-cell",
    cell: ({ trend }) =>
      trend.values.length > 1 ? sparkline(trend.values) : html("span", { class: "place" }, "none yet"),
  },
  { title: "Latest", kind: "number", cell: latest },
  { title: "Resident", kind: "number", cell: ({ resident_bytes: bytes }) => bytes !== null && formatBytes(bytes) },
  { title: "Processes", kind: "number", cell: processesCell },
  { title: "Profiles", kind: "number", cell: ({ profiles }) => formatCount(profiles) },
  { title: "Last profile", kind: "number", cell: (service) => ageCell(service.last_time) },
];

/** @type {import("./app.js").View} */
export const servicesView = {
  title: "Services",
  controls: [],
  open(closed) {
    const search = searchField();
    const panel = new Panel("Services", closed, search);
    const attention = new AttentionPanel(closed);
    attention.after = panel;
    // Of an empty store, the first steps say more than the daemon does.
    panel.warns = ({ services }) => services.length > 0;
    /** @param {{services: Service[]}} answer */
    const render = ({ services }) => {
      search.hidden = services.length === 0;
      if (services.length === 0) return firstSteps();
      const found = services.filter(({ service }) => service.toLowerCase().includes(get("search").toLowerCase()));
      const part = found.length < services.length ? `${formatCount(found.length)} of ` : "";
      panel.subtitle.textContent = part + counted(services.length, "service");
      return found.length ? table(COLUMNS, found) : emptyState("No service has that in its name");
    };
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      panel.load("services", {}, render);
      const services = await knownServices();
      if (outdated.aborted) return;
      if (services.length === 0) attention.hide();
      else attention.update(services.some(({ metrics }) => metrics.includes("inuse_bytes")));
    };
    return { elements: [html("div", { class: "column services" }, attention.element, panel.element)], update };
  },
};
