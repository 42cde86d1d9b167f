// The first screen: every service with its trend, or how to send a first profile.
import { hasToken } from "./api.js";
import { commandLine, searchField } from "./controls.js";
import { html } from "./dom.js";
import { counted, formatAge, formatBytes, formatCount, formatDuration, formatTime, formatValue } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { sparkline } from "./sparkline.js";
import { get, linkTo } from "./state.js";
import { table } from "./table.js";
import { metricTitle } from "./toolbar.js";

/** @typedef {import("./catalog.js").Service} Service */

const NOTHING_FOUND = "no profile was found";

function firstSteps() {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  const push = `memprofctl --server ${server}${hasToken() ? " --token-file TOKEN_FILE" : ""} push --service my-service`;
  return emptyState(
    "No profiles yet",
    html("p", {}, "Send a MemProf dump, with the program that wrote it:"),
    commandLine(`${push} --binary ./my-program memprof.profraw.*`),
    html("p", {}, "Or a heap profile from jemalloc, gperftools or Go:"),
    commandLine(`${push} jeprof.*.heap`),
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
function age({ last_time: time }) {
  return html("span", { title: formatTime(time) }, formatAge(Date.now() - Date.parse(time)));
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
  { title: "Processes", kind: "number", cell: ({ processes }) => formatCount(processes) },
  { title: "Profiles", kind: "number", cell: ({ profiles }) => formatCount(profiles) },
  { title: "Last profile", kind: "number", cell: age },
];

/** @type {import("./app.js").View} */
export const servicesView = {
  title: "Services",
  controls: [],
  open(closed) {
    const search = searchField();
    const panel = new Panel("Services", closed, search);
    panel.element.classList.add("services");
    // Of an empty store, the first steps say more than the daemon does.
    panel.warns = (warning) => warning !== NOTHING_FOUND;
    /** @param {{services: Service[]}} answer */
    const render = ({ services }) => {
      search.hidden = services.length === 0;
      if (services.length === 0) return firstSteps();
      const found = services.filter(({ service }) => service.toLowerCase().includes(get("search").toLowerCase()));
      const part = found.length < services.length ? `${formatCount(found.length)} of ` : "";
      panel.subtitle.textContent = part + counted(services.length, "service");
      return found.length ? table(COLUMNS, found) : emptyState("No service has that in its name");
    };
    return { elements: [panel.element], update: () => panel.load("services", {}, render) };
  },
};
