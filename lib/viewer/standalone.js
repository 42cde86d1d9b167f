// The page of `export --format html`: a flame graph of data that the file itself holds.
import { assign, html } from "./dom.js";
import { FlameGraph } from "./flame_graph.js";
import { counted, formatTime, isGauge } from "./format.js";

/**
 * @typedef {object} Exported
 * @property {string} title
 * @property {[name: string, value: string][]} flags those that chose the profiles and stacks
 * @property {{profiles: number, processes: number, first_time: string | null, last_time: string | null}} coverage
 * @property {import("./flame_model.js").FlameAnswer} upright
 * @property {import("./flame_model.js").FlameAnswer} inverted
 */

/** @param {Exported} data */
function describeExport({ coverage, upright, flags }) {
  const hasRange = flags.some(([name]) => name === "since" || name === "until");
  const when = hasRange ? ", mean over the range" : " at the newest report";
  const parts = [upright.metric + (isGauge(upright.metric) ? when : ""), counted(coverage.profiles, "profile")];
  if (coverage.first_time && coverage.last_time)
    parts.push(`${formatTime(coverage.first_time)} to ${formatTime(coverage.last_time)}`);
  return [...parts, ...flags.map(([name, value]) => `--${name} ${value}`)].join(" · ");
}

/** @param {Exported} data */
function showExport(data) {
  const search = html("input", { type: "search", placeholder: "Search", "aria-label": "Search" });
  const invert = html("input", { type: "checkbox" });
  /** @param {string} zoom */
  const show = (zoom) => graph.show(invert.checked ? data.inverted : data.upright, zoom);
  const graph = new FlameGraph(show);
  assign(search, { oninput: () => graph.mark(search.value, "") });
  assign(invert, { onchange: () => show("") });
  document.title = `${data.title} · heap profile`;
  const header = html(
    "header",
    {},
    html("h2", {}, data.title),
    html("span", { class: "dim" }, describeExport(data)),
    html("div", { class: "tools" }, html("label", {}, invert, "Inverted"), search),
  );
  document.body.append(html("main", {}, html("section", { class: "panel" }, header, graph.element)));
  show("");
}

showExport(JSON.parse(document.getElementById("data")?.textContent ?? ""));
