// What clang would mark cold: the plot of contexts, the flame graph split by class, and the largest cold contexts.
import { knownServices } from "./catalog.js";
import { ColdPlot } from "./cold_plot.js";
import { commandLine } from "./command_line.js";
import { textField } from "./controls.js";
import { fill, html } from "./dom.js";
import { figures } from "./figures.js";
import { FlamePanel } from "./flame_panel.js";
import { counted, formatBytes, formatCount, formatDuration, formatShare, threeDigits } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { THRESHOLDS, change, get, linkTo, pick, selection } from "./state.js";
import { restOfRows, rowLimit, stackOf, table } from "./table.js";

/** @typedef {import("./cold_plot.js").Context} Context */
/**
 * @typedef {object} ColdAnswer
 * @property {Context[]} rows
 * @property {number} row_count
 * @property {import("./cold_plot.js").Thresholds} thresholds
 * @property {Record<Context["class"], {contexts: number, bytes: number}>} classes
 */

const [MAX_DOTS, MAX_ROWS] = [2000, 50];
const DELIVERIES = { direct: "yes", inlining: "if inlined", cloning: "with ThinLTO", none: "no" };

/** @type {import("./table.js").Column<Context>[]} */
const COLUMNS = [
  { title: "Bytes", kind: "number", cell: ({ bytes }) => formatBytes(bytes) },
  { title: "Lifetime", kind: "number", cell: (context) => formatDuration(context.lifetime_ms ?? 0) },
  { title: "Density", kind: "number", cell: ({ density }) => threeDigits(density ?? 0) },
  { title: "Gets the hint", cell: ({ delivery }) => html("span", { class: "badge" }, DELIVERIES[delivery]) },
  { title: "Context", kind: "wide", cell: ({ frames }) => stackOf(frames) },
];

/** Without a time, `cold` would keep to the next snapshot's selection, and the flame graph would not. */
function asked() {
  const { since, ...rest } = selection();
  return { ...rest, since: since || "0", ...pick(THRESHOLDS) };
}

/** @param {ColdAnswer} answer */
function totals({ classes: { cold, notcold } }) {
  const all = cold.bytes + notcold.bytes;
  return figures([
    ["Cold", formatBytes(cold.bytes), `${formatShare(cold.bytes, all)} · ${counted(cold.contexts, "context")}`],
    ["Not cold", formatBytes(notcold.bytes), counted(notcold.contexts, "context")],
  ]);
}

/** @param {ColdAnswer} answer */
function clangFlags({ thresholds: { cold_lifetime_ms: lifetime, cold_density: density } }) {
  const flags = [
    get("cold-lifetime") ? ["-mllvm", `-memprof-ave-lifetime-cold-threshold=${lifetime / 1000}`] : [],
    get("cold-density") ? ["-mllvm", `-memprof-lifetime-access-density-cold-threshold=${density}`] : [],
  ].flat();
  return flags.length ? commandLine(flags) : "These are clang's defaults. Drag a line to try others.";
}

/** @param {string[]} names of the services that have MemProf data */
function otherServices(names) {
  const links = names.map((service) => html("a", { href: linkTo({ view: "cold", service }) }, service));
  const advice = links.length ? links : ["Build with clang -fmemory-profile, and push the dumps."];
  return emptyState("This view takes one service with MemProf dumps", ...advice);
}

/** @type {import("./app.js").View} */
export const coldView = {
  title: "Cold memory",
  controls: ["service", "labels", "time"],
  open(closed) {
    const plot = new ColdPlot(
      (key, value) =>
        change(key === "cold_density" ? { "cold-density": `${value}` } : { "cold-lifetime": `${value / 1000}s` }),
      (context) => change({ function: context.name }),
    );
    const fields = [
      textField("Lifetime ≥", "cold-lifetime", { size: 4, placeholder: "200s" }),
      textField("Density <", "cold-density", { size: 4, placeholder: "0.05" }),
    ];
    const [headline, footer] = [html("div"), html("div", { class: "dim footer" })];
    const content = html("div", {}, headline, plot.element, footer);
    const map = new Panel("Lifetime against access density", closed, ...fields);
    const largest = new Panel("Largest cold contexts", closed);
    const flame = new FlamePanel("Allocated bytes, cold and not cold", closed);
    largest.warns = flame.warns = false;
    /** @param {ColdAnswer} answer */
    const renderMap = (answer) => {
      if (answer.rows.length === 0) return emptyState("No contexts", "This takes MemProf dumps and their binaries.");
      if (answer.rows.length < answer.row_count) map.subtitle.textContent = `the largest ${formatCount(MAX_DOTS)}`;
      fill(headline, totals(answer));
      fill(footer, clangFlags(answer));
      plot.show(answer.rows, answer.thresholds);
      return content;
    };
    /** @param {ColdAnswer} answer */
    const renderLargest = ({ rows, row_count: count }) =>
      rows.length
        ? [table(COLUMNS, rows), restOfRows(rows.length, count)]
        : emptyState("Nothing is cold", "A short run may need a shorter lifetime.");
    const elements = [html("div", { class: "halves cold" }, map.element, largest.element), flame.element];
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      const services = await knownServices();
      if (outdated.aborted) return;
      const names = services.filter(({ metrics }) => metrics.includes("cold_bytes")).map(({ service }) => service);
      const fits = get("service") ? names.includes(get("service")) : names.length === 1;
      if (services.length > 0 && !fits) {
        largest.hide();
        flame.hide();
        return map.say(otherServices(names));
      }
      map.load("cold", { ...asked(), sort: "bytes", limit: `${MAX_DOTS}`, depth: "1" }, renderMap);
      largest.load("cold", { ...asked(), class: "cold", limit: rowLimit(MAX_ROWS) }, renderLargest);
      flame.update({ ...asked(), cold: "1", "skip-std": "1" });
    };
    return { elements, update };
  },
};
