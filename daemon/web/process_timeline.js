// One process's resident memory over time, in its parts, with its limit, peak and end. A click opens a profile.
import { coverageOf, profileAt } from "./catalog.js";
import { formatBytes } from "./format.js";
import { PARTS } from "./memory_panel.js";
import { stateName } from "./process.js";
import { change, pick } from "./state.js";
import { TimelinePanel } from "./timeline_panel.js";

/** @typedef {import("./timeline.js").Point} Point */
/** @typedef {import("./timeline.js").Series} Series */
/** @typedef {import("./timeline_panel.js").SeriesAnswer} SeriesAnswer */

/**
 * Each part lies on those before it.
 * @param {Point[]} points
 * @returns {Series[]}
 */
function stackParts(points) {
  const known = PARTS.filter(({ name }) => points.some(({ parts = {} }) => name in parts));
  return known.map(({ name, title, colour }, index) => ({
    group: title,
    colour,
    points: points.map(({ time_ms: time, parts = {} }) => ({
      time_ms: time,
      value: parts[name] ?? 0,
      top: known.slice(0, index + 1).reduce((sum, lower) => sum + (parts[lower.name] ?? 0), 0),
    })),
  }));
}

export class ProcessTimeline extends TimelinePanel {
  /** @type {import("./process.js").Process | undefined} */ #process;
  /** @type {WeakMap<SeriesAnswer, import("./timeline.js").Chart>} */ #charts = new WeakMap();
  #metrics = /** @type {string[]} */ ([]);

  /** @param {AbortSignal} closed */
  constructor(closed) {
    super("Memory over time", closed, { groups: false });
  }

  /**
   * @param {import("./process.js").Process} process
   * @param {AbortSignal} outdated
   */
  async follow(process, outdated) {
    const coverage = await coverageOf(pick(["service", "process"]));
    if (outdated.aborted) return;
    this.#process = process;
    this.#metrics = coverage?.metrics ?? [];
    await this.update(outdated);
  }

  /** @override */
  seriesParams() {
    return { metric: ["resident_bytes", "inuse_bytes"].find((metric) => this.#metrics.includes(metric)) };
  }

  /**
   * @override
   * @param {import("./timeline.js").Range} step
   */
  async click(step) {
    const address = location.hash;
    const profile = await profileAt(pick(["service", "process"]), step);
    if (address === location.hash) change({ profile, since: null, until: null });
  }

  /**
   * @override
   * @param {SeriesAnswer} answer
   */
  chartOf(answer) {
    const chart = this.#charts.get(answer) ?? this.#annotate(answer);
    this.#charts.set(answer, chart);
    return chart;
  }

  /**
   * @param {SeriesAnswer} answer
   * @returns {import("./timeline.js").Chart}
   */
  #annotate(answer) {
    const [process, { points }] = [this.#process, answer.series[0]];
    const isResident = answer.metric === "resident_bytes";
    const end = Date.parse(process?.last_time ?? "");
    const hasEnded = process?.state === "exited" || process?.state === "vanished";
    const showsEnd = hasEnded && end < points[points.length - 1].time_ms + 2 * answer.step_ms;
    const peak = points.reduce((highest, point) => ((point.max ?? 0) > (highest.max ?? 0) ? point : highest));
    /** @type {import("./timeline.js").Mark[]} */
    const marks = peak.max ? [{ time: peak.time_ms, value: peak.max, text: `peak ${formatBytes(peak.max)}` }] : [];
    if (showsEnd) marks.push({ time: end, text: stateName(process) });
    const alive = showsEnd && points[points.length - 1].value === 0 ? points.slice(0, -1) : points;
    if (!isResident) return { ...answer, series: [{ group: "", points: alive }], marks };
    return { ...answer, series: stackParts(alive), stacked: true, limit: process?.limit_bytes, marks };
  }
}
