// A timeline, and the fields that say which range of it is picked.
import { knownLabels } from "./catalog.js";
import { Choice, plainChoices, textField } from "./controls.js";
import { html } from "./dom.js";
import { formatDuration } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { change, get, getAll, overriding, pick } from "./state.js";
import { Timeline } from "./timeline.js";
import { metricTitle } from "./toolbar.js";

/** @typedef {import("./timeline.js").SeriesAnswer & {metric: string}} SeriesAnswer */

const UNIT_MS = { s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };

/**
 * Only for drawing the range; the daemon reads the text itself.
 * @param {string} text a TIME
 */
function timeOf(text) {
  const [, count, unit] = /^([\d.]+)([smhdw]?)$/.exec(text) ?? [];
  if (unit) return Date.now() - Number(count) * UNIT_MS[/** @type {keyof UNIT_MS} */ (unit)];
  if (count) return Number(count) * UNIT_MS.s;
  return text === "now" ? Date.now() : Date.parse(text);
}

/** @param {number} time */
function textOf(time) {
  return new Date(time).toISOString().replace(".000", "");
}

export class TimelinePanel extends Panel {
  #prefix;
  #timeline;
  #by;
  #zoom;
  #compact;

  /**
   * @param {string} title
   * @param {AbortSignal} closed
   * @param {{prefix?: string, compact?: boolean}} how `prefix` is that of the parameters that it sets
   */
  constructor(title, closed, { prefix = "", compact = false } = {}) {
    const by = new Choice("Group by", (key) => change({ by: key }));
    const [since, until, where] = [`${prefix}since`, `${prefix}until`, `${prefix}where`];
    const narrow = () => change({ from: get(since), to: get(until), [since]: null, [until]: null });
    const zoom = html("button", { onclick: narrow, title: "Make the picked range the whole timeline" }, "Zoom in");
    const hint = { size: 18, title: "RFC 3339, a date, or an age such as 2h; or drag across the timeline" };
    const fields = [
      textField("Since", since, { ...hint, placeholder: "drag, or 2h" }),
      textField("until", until, hint),
    ];
    super(title, closed, ...fields, ...(compact ? [] : [zoom, by.element]));
    this.warns = false;
    this.#prefix = prefix;
    this.#compact = compact;
    this.#by = by;
    this.#zoom = zoom;
    this.#timeline = new Timeline(
      (range) => change({ [since]: range && textOf(range[0]), [until]: range && textOf(range[1]) }),
      (key, value) => change({ [where]: overriding(getAll(where), [`${key}=${value}`]) }),
    );
  }

  update() {
    const [since, until] = [get(`${this.#prefix}since`), get(`${this.#prefix}until`)];
    /** @type {[number, number]} */
    const range = [since ? timeOf(since) : -Infinity, until ? timeOf(until) : Infinity];
    const isPicked = Boolean(since || until) && !range.some(Number.isNaN);
    const where = overriding(getAll("where"), getAll(`${this.#prefix}where`));
    const params = { ...pick(["service", "process", "metric", "by"]), where, since: get("from"), until: get("to") };
    this.#zoom.disabled = !since || !until;
    knownLabels().then((labels) =>
      this.#by.offer([["", "nothing"], ...plainChoices(labels.map(({ key }) => key))], get("by")),
    );
    this.load("series", params, (/** @type {SeriesAnswer} */ answer) => {
      if (!answer.series.some(({ points }) => points.length > 0)) return emptyState("No profiles in this time");
      const each = answer.metric.startsWith("inuse") ? "mean of each" : "in each";
      if (!this.#compact)
        this.subtitle.textContent = `${metricTitle(answer.metric)}, ${each} ${formatDuration(answer.step_ms)}, UTC`;
      this.#timeline.show(answer, isPicked ? range : null);
      return this.#timeline.element;
    });
  }
}
