// The first screen: every service with its trend, or how to send a first profile.
import { hasToken } from "./api.js";
import { commandLine } from "./controls.js";
import { html } from "./dom.js";
import { formatCount, formatDuration, formatTime, formatValue } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { sparkline } from "./sparkline.js";
import { linkTo } from "./state.js";
import { table } from "./table.js";
import { metricTitle } from "./toolbar.js";

/** @typedef {import("./catalog.js").Service} Service */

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

/** @param {Service} service */
function latest({ trend, metric, unit }) {
  const value = trend.values.findLast((candidate) => candidate !== null) ?? 0;
  const what = metricTitle(metric)
    .toLowerCase()
    .replace(/^bytes /, "");
  const period = metric.startsWith("inuse") || trend.values.length === 1 ? "" : ` in ${formatDuration(trend.step_ms)}`;
  return [html("strong", {}, formatValue(value, unit)), html("div", { class: "place" }, what + period)];
}

/** @param {Service} service */
function age({ last_time: time }) {
  const ago = Date.now() - Date.parse(time);
  return html(
    "span",
    { title: formatTime(time) },
    ago < 1000 ? "now" : `${formatDuration(ago).replace(/\.\d+/, "")} ago`,
  );
}

/** @type {import("./table.js").Column<Service>[]} */
const COLUMNS = [
  {
    title: "Service",
    kind: "wide",
    cell: ({ service, sources }) => [
      html("a", { class: "service", href: linkTo({ view: "explore", service }) }, service),
      html("div", { class: "place" }, sources.join(", ")),
    ],
  },
  {
    title: "Trend",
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
    const panel = new Panel("Services", closed);
    panel.warns = false;
    panel.element.classList.add("services");
    /** @param {{services: Service[]}} answer */
    const render = ({ services }) => {
      return services.length ? table(COLUMNS, services) : firstSteps();
    };
    return { elements: [panel.element], update: () => panel.load("services", {}, render) };
  },
};
