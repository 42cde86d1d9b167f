// What clang would mark cold: the plot of contexts, the way to a build, the largest cold contexts and the flame graph.
import { BuildPanel, versionParams } from "./build_panel.js";
import { knownServices, snapshotParams } from "./catalog.js";
import { ColdPlot } from "./cold_plot.js";
import { textField } from "./controls.js";
import { fill, html } from "./dom.js";
import { figures } from "./figures.js";
import { FlamePanel } from "./flame_panel.js";
import { counted, formatBytes, formatCount, formatDuration, formatShare, threeDigits } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { SELECTION, THRESHOLDS, change, get, linkTo, pick, selection } from "./state.js";
import { restOfRows, rowLimit, stackOf, table } from "./table.js";
import { prose } from "./wording.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {import("./cold_plot.js").Context} Context */
/**
 * @typedef {object} ColdAnswer
 * @property {Context[]} rows
 * @property {number} row_count
 * @property {import("./cold_plot.js").Thresholds} thresholds
 * @property {Record<Context["class"], {contexts: number, bytes: number}>} classes
 */

const [MAX_DOTS, MAX_ROWS] = [2000, 50];
const NARROWING = [...SELECTION.filter((name) => name !== "service"), "from", "to"];
/** @type {Record<string, string>} */
const DELIVERIES = {
  direct: "yes",
  inlining: "yes",
  cloning: "with ThinLTO",
  infallible: "with infallible new",
  cloning_infallible: "with ThinLTO and infallible new",
  unknown: "perhaps",
  none: "no",
};

/** @param {Context} context */
function contextCell({ frames, why, undersampled }) {
  const notes = [why, undersampled && "It rests on few samples."];
  return [stackOf(frames), ...notes.map((note) => note && html("div", { class: "place wrapped" }, prose(note)))];
}

/** @type {import("./table.js").Column<Context>[]} */
const COLUMNS = [
  { title: "Bytes", kind: "number", cell: ({ bytes }) => formatBytes(bytes) },
  { title: "Lifetime", kind: "number", cell: (context) => formatDuration(context.lifetime_ms ?? 0) },
  { title: "Density", kind: "number", cell: ({ density }) => threeDigits(density ?? 0) },
  { title: "Gets the hint", cell: ({ delivery }) => html("span", { class: "badge" }, DELIVERIES[delivery]) },
  { title: "Context", kind: "wide", cell: contextCell },
];

/** Whether the reader has chosen other profiles than those of the service's snapshot. */
function isNarrowed() {
  return NARROWING.some(get);
}

/**
 * The parameters of the profile that the view shows. As in `memprofctl cold`, what the reader leaves open is as in
 * snapshots, and so is the selection unless it is narrowed.
 * @param {string} service
 * @param {Values} ofSnapshots
 * @returns {Values}
 */
function profileParams(service, ofSnapshots) {
  const own = { ...pick(THRESHOLDS.filter(get)), ...versionParams() };
  return { ...ofSnapshots, ...(isNarrowed() && selection()), service, ...own };
}

/** @param {Record<string, string[]>} ofSnapshots */
function scope({ where = [], since = [] }) {
  const widen = () => change(Object.fromEntries(NARROWING.map((name) => [name, null])));
  if (isNarrowed())
    return ["This is your own selection. ", html("button", { class: "link", onclick: widen }, "Show the snapshot's")];
  const limits = [...where, ...since.map((age) => `the last ${formatDuration(Number.parseInt(age))}`)];
  return [`This is what the next snapshot holds${limits.length ? `: ${limits.join(", ")}` : ""}.`];
}

/** @param {ColdAnswer} answer */
function totals({ classes: { cold, notcold } }) {
  const all = cold.bytes + notcold.bytes;
  return figures([
    ["Cold", formatBytes(cold.bytes), `${formatShare(cold.bytes, all)} · ${counted(cold.contexts, "context")}`],
    ["Not cold", formatBytes(notcold.bytes), counted(notcold.contexts, "context")],
  ]);
}

/** @param {string[]} names of the services that have such data */
function otherServices(names) {
  const links = names.map((service) => html("a", { href: linkTo({ view: "cold", service }) }, service));
  const advice = links.length
    ? links
    : [prose("Run a program with `memprofctl run --touch`, or push the dumps of a build with `-fmemory-profile`.")];
  return emptyState("This view takes one service whose accesses were measured", ...advice);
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
      textField("Lifetime ≥", "cold-lifetime", { size: 4 }),
      textField("Density <", "cold-density", { size: 4 }),
    ];
    const [headline, origin] = [html("div"), html("p", { class: "dim origin" })];
    const content = html("div", {}, headline, plot.element);
    const map = new Panel("Lifetime against access density", closed, ...fields);
    const build = new BuildPanel(closed);
    const largest = new Panel("Largest cold contexts", closed);
    const flame = new FlamePanel("Allocated bytes, cold and not cold", closed);
    build.hide();
    largest.warns = flame.warns = false;
    /** @param {ColdAnswer} answer */
    const renderMap = (answer) => {
      if (answer.rows.length === 0)
        return emptyState("No contexts", "This takes profiles, and binaries built with -g.");
      if (answer.rows.length < answer.row_count) map.subtitle.textContent = `the largest ${formatCount(MAX_DOTS)}`;
      fill(headline, totals(answer));
      fields[0].querySelector("input")?.setAttribute("placeholder", `${answer.thresholds.cold_lifetime_ms / 1000}s`);
      fields[1].querySelector("input")?.setAttribute("placeholder", `${answer.thresholds.cold_density}`);
      plot.show(answer.rows, answer.thresholds);
      return content;
    };
    /** @param {ColdAnswer} answer */
    const renderLargest = ({ rows, row_count: count }) =>
      rows.length
        ? [table(COLUMNS, rows), restOfRows(rows.length, count)]
        : emptyState("Nothing is cold", "A short run may need a shorter lifetime.");
    const elements = [
      origin,
      html("div", { class: "halves" }, map.element, build.element),
      flame.element,
      largest.element,
    ];
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      const services = await knownServices();
      const names = services.filter(({ metrics }) => metrics.includes("cold_bytes")).map(({ service }) => service);
      const service = get("service") || (names.length === 1 ? names[0] : "");
      const ofSnapshots = names.includes(service) && (await snapshotParams(service));
      if (outdated.aborted) return;
      origin.hidden = !ofSnapshots;
      if (!ofSnapshots) {
        for (const panel of [build, largest, flame]) panel.hide();
        // With no services at all, the query tells an empty store from a daemon that does not answer.
        return services.length
          ? map.say(otherServices(names))
          : map.load("services", { names: "1" }, () => otherServices([]));
      }
      const asked = profileParams(service, ofSnapshots);
      fill(origin, scope(ofSnapshots));
      map.load("cold", { ...asked, sort: "bytes", limit: `${MAX_DOTS}`, depth: "1" }, (answer) => {
        if (answer.rows.length) build.update(service, asked, answer);
        else build.hide();
        return renderMap(answer);
      });
      largest.load("cold", { ...asked, class: "cold", limit: rowLimit(MAX_ROWS) }, renderLargest);
      flame.update({ ...asked, "memprof-version": null, cold: "1", "skip-std": "1" });
    };
    return { elements, update };
  },
};
