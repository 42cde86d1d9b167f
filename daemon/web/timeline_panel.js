// A timeline, and the fields that say which range of it is picked.
import { coverageOf, knownLabels } from "./catalog.js";
import { Choice, plainChoices, textField } from "./controls.js";
import { html } from "./dom.js";
import { formatDuration, isGauge } from "./format.js";
import { metricTitle } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { SELECTION, change, equalTo, get, getAll, metricParams, overriding, pick } from "./state.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./timeline.js").Chart & {metric: string}} SeriesAnswer */
/** @typedef {import("./state.js").Values} Values */

const [HEIGHT, TALL_HEIGHT] = [150, 240];
/** What can be grouped by beside labels, each with a parameter of its own. */
const FACTS = ["process", "host"];
const TIME_WITHOUT_ZONE = /^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d)?$/;

/** @param {number} time */
function textOf(time) {
  return new Date(time).toISOString().replace(".000", "");
}

/**
 * @param {import("./catalog.js").Coverage} coverage
 * @returns {import("./timeline.js").Range}
 */
function rangeOf({ since, until, profile, last_time: moment }) {
  if (profile && moment) return [Date.parse(moment), Date.parse(moment)];
  return [since ? Date.parse(since) : -Infinity, until ? Date.parse(until) : Infinity];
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
   * @param {{prefix?: string, compact?: boolean, groups?: boolean}} how `prefix` is that of the parameters that it sets
   */
  constructor(title, closed, { prefix = "", compact = false, groups = !compact } = {}) {
    const by = new Choice("Group by", (key) => change({ by: key }));
    const [since, until, profile] = ["since", "until", "profile"].map((name) => prefix + name);
    const narrow = () => change({ from: get(since), to: get(until), [since]: null, [until]: null });
    const zoom = html("button", { onclick: narrow, title: "Make the picked range the whole timeline" }, "Zoom in");
    const hint = { size: 20, title: "2026-03-01 12:00 in UTC, or an age such as 2h; or drag across the timeline" };
    const typed = (/** @type {string} */ param) => (/** @type {string} */ text) => ({
      [param]: TIME_WITHOUT_ZONE.test(text) ? `${text} UTC` : text,
      [profile]: null,
    });
    const fields = [
      textField("Since", since, { ...hint, placeholder: "drag, or 2h" }, typed(since)),
      textField("until", until, hint, typed(until)),
    ];
    super(title, closed, ...fields, !compact && zoom, groups && by.element);
    this.warns = false;
    this.#prefix = prefix;
    this.#compact = compact;
    this.#by = by;
    this.#zoom = zoom;
    this.#timeline = new Timeline(
      compact || groups ? HEIGHT : TALL_HEIGHT,
      (picked, isClick) =>
        isClick
          ? this.click(picked)
          : change({ [since]: textOf(picked[0]), [until]: textOf(picked[1]), [profile]: null }),
      (group) => this.#selectGroup(group),
    );
  }

  /** What to draw of the selection. */
  seriesParams() {
    return { ...metricParams(), ...pick(["by"]) };
  }

  /**
   * @param {SeriesAnswer} answer
   * @returns {import("./timeline.js").Chart}
   */
  chartOf(answer) {
    return answer;
  }

  /** @type {(step: import("./timeline.js").Range) => void} */
  click() {
    change(Object.fromEntries(["since", "until", "profile"].map((name) => [this.#prefix + name, null])));
  }

  /** @param {string} group */
  #selectGroup(group) {
    const [by, where] = [get("by"), `${this.#prefix}where`];
    if (FACTS.includes(by)) change({ [by]: group });
    else change({ [where]: overriding(getAll(where), [equalTo(by.replace(/^label:/, ""), group)]) });
  }

  /**
   * @param {AbortSignal} outdated
   * @param {Values} span the since and until of the whole timeline
   */
  async update(outdated, span = { since: get("from"), until: get("to") }) {
    const [since, until, profile] = ["since", "until", "profile"].map((name) => get(this.#prefix + name));
    const where = overriding(getAll("where"), getAll(`${this.#prefix}where`));
    const selection = { ...pick(SELECTION), where, profile: null, ...span };
    this.#zoom.disabled = !since || !until;
    this.load("series", { ...selection, ...this.seriesParams() }, (answer) => this.#render(answer));
    const picked = since || until || profile ? coverageOf({ ...selection, since, until, profile }) : undefined;
    const [labels, coverage] = await Promise.all([knownLabels(), picked]);
    if (outdated.aborted) return;
    const keys = labels.map(({ key }) => (FACTS.includes(key) ? `label:${key}` : key));
    this.#by.offer([["", "nothing"], ...plainChoices([...FACTS, ...keys])], get("by"));
    this.#timeline.mark(coverage ? rangeOf(coverage) : null);
  }

  /** @param {SeriesAnswer} answer */
  #render(answer) {
    if (!answer.series.some(({ points }) => points.length > 0)) return emptyState("No profiles in this time");
    const each = isGauge(answer.metric) ? "mean of each" : "in each";
    if (!this.#compact)
      this.subtitle.textContent = `${metricTitle(answer.metric)}, ${each} ${formatDuration(answer.step_ms)}, UTC`;
    this.#timeline.show(this.chartOf(answer));
    return this.#timeline.element;
  }
}
