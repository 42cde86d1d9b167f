// A metric over time, with a line for each value of a label. Dragging across it picks a range.
import { assign, fill, html, onWidth, svg } from "./dom.js";
import { formatTime, formatValue } from "./format.js";
import { linearScale, timeTicks, valueTicks } from "./scale.js";
import { linePaths } from "./sparkline.js";
import { facts, hideTooltip, showTooltip } from "./tooltip.js";

/** @typedef {{group: string, points: {time_ms: number, value: number}[]}} Series */
/** @typedef {{unit: string, by: string | null, step_ms: number, series: Series[]}} SeriesAnswer */
/** @typedef {[since: number, until: number]} Range */

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [150, 72, 12, 8, 22];
const MAX_LINES = 7;
/** More areas on top of each other turn to mud. */
const MAX_AREAS = 3;
const LONE_POINT_STEPS = 5;
const MIN_BAND_PIXELS = 1;
const MIN_DRAG_PIXELS = 4;
const PIXELS_PER_TICK = 120;
const LETTER_PIXELS = 7;

export class Timeline {
  /** @type {SeriesAnswer | undefined} */ #answer;
  /** @type {Series[]} */ #lines = [];
  /** @type {Range | null} */ #range = null;
  /** @type {number | null} */ #dragStart = null;
  #x = linearScale([0, 1], [0, 1]);
  #onPick;
  #onGroup;
  #legend = html("div", { class: "legend" });
  #band = svg("rect", { class: "band", y: TOP, height: HEIGHT - TOP - BOTTOM });
  #rule = svg("line", { class: "rule", y1: TOP, y2: HEIGHT - BOTTOM });
  #chart = svg("svg", { class: "chart timeline", height: HEIGHT, role: "img", "aria-label": "Timeline" });

  /**
   * @param {(range: Range | null) => void} onPick gets null for a click
   * @param {(key: string, value: string) => void} onGroup a label's value was chosen in the legend
   */
  constructor(onPick, onGroup) {
    this.#onPick = onPick;
    this.#onGroup = onGroup;
    this.element = html("div", {}, this.#chart, this.#legend);
    assign(this.#chart, {
      onpointerdown: (event) => this.#press(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#release(event),
      onpointercancel: () => ((this.#dragStart = null), this.#drawBand(this.#range)),
      onpointerleave: () => this.#point(null),
    });
    onWidth(this.element, () => this.#draw());
  }

  /** @param {Range | null} range is highlighted; its ends may be infinite, or the same for one moment */
  mark(range) {
    this.#range = range;
    this.#drawBand(range);
  }

  /** @param {SeriesAnswer} answer has at least one point */
  show(answer) {
    if (answer === this.#answer) return;
    const peak = (/** @type {Series} */ series) => Math.max(...series.points.map((point) => point.value));
    const largest = [...answer.series].sort((a, b) => peak(b) - peak(a)).slice(0, MAX_LINES);
    this.#answer = answer;
    this.#lines = answer.series.filter((series) => largest.includes(series));
    this.#draw();
    const hidden = answer.series.length - this.#lines.length;
    fill(this.#legend, this.#keys(answer.by), hidden > 0 && `and ${hidden} smaller ones`);
  }

  /** @param {string | null} by */
  #keys(by) {
    if (!by) return [];
    return this.#lines.map(({ group }, index) => {
      const attributes = { class: "key link", title: "Select only this", onclick: () => this.#onGroup(by, group) };
      return html("button", attributes, html("i", { class: `swatch series-${index}` }), group || `no ${by}`);
    });
  }

  #draw() {
    const width = this.element.clientWidth;
    if (!this.#answer || width === 0) return;
    const { unit, step_ms: step } = this.#answer;
    const points = this.#lines.flatMap((series) => series.points);
    const steps = points.map((point) => this.#floor(point.time_ms));
    const [first, last] = [Math.min(...steps), Math.max(...steps)];
    const padding = first === last ? LONE_POINT_STEPS * step : 0;
    const [start, end] = [first - padding, last + step + padding];
    const ticks = valueTicks(Math.max(...points.map((point) => point.value)), unit);
    const x = (this.#x = linearScale([start, end], [LEFT, width - RIGHT]));
    const y = linearScale([0, ticks[ticks.length - 1]], [HEIGHT - BOTTOM, TOP]);
    const grid = ticks.flatMap((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y.at(value), y2: y.at(value) }),
      svg("text", { class: "y", x: LEFT - 8, y: y.at(value) }, formatValue(value, unit).replace(/\.0+ /, " ")),
    ]);
    const times = timeTicks(start, end, width / PIXELS_PER_TICK)
      .filter(([time, text]) => x.at(time) + (text.length * LETTER_PIXELS) / 2 < width)
      .map(([time, text]) => svg("text", { class: "x", x: x.at(time), y: HEIGHT - 5 }, text));
    const lines = this.#lines.map((series, index) => {
      const places = series.points.flatMap(({ time_ms: time, value }, at) => {
        const place = /** @type {[number, number]} */ ([x.at(this.#floor(time) + step / 2), y.at(value)]);
        return at > 0 && time - this.#floor(series.points[at - 1].time_ms) > step ? [null, place] : [place];
      });
      return svg(
        "g",
        { class: `series series-${index}${this.#lines.length > MAX_AREAS ? " bare" : ""}` },
        linePaths(places, HEIGHT - BOTTOM),
      );
    });
    fill(this.#chart, grid, times, this.#band, lines, this.#rule);
    this.#drawBand(this.#range);
    this.#point(null);
  }

  /** @param {number} time becomes the start of its step */
  #floor(time) {
    return time - (time % (this.#answer?.step_ms ?? 1));
  }

  /** @param {Range | null} range */
  #drawBand(range) {
    const [from, to] = (range ?? [0, 0]).map((time) => this.#x.at(this.#x.valueAt(this.#x.at(time))));
    assign(this.#band, { x: from, width: range ? Math.max(MIN_BAND_PIXELS, to - from) : 0 });
  }

  /** @param {PointerEvent} event */
  #offset(event) {
    return event.clientX - this.#chart.getBoundingClientRect().left;
  }

  /**
   * The whole steps that the drag has touched, or null if it has hardly moved.
   * @param {PointerEvent} event
   * @returns {Range | null}
   */
  #dragged(event) {
    const [from, to] = [this.#dragStart ?? 0, this.#offset(event)].sort((a, b) => a - b);
    if (!this.#answer || to - from < MIN_DRAG_PIXELS) return null;
    return [this.#floor(this.#x.valueAt(from)), this.#floor(this.#x.valueAt(to) - 1) + this.#answer.step_ms];
  }

  /** @param {PointerEvent} event */
  #press(event) {
    if (event.button !== 0) return;
    this.#dragStart = this.#offset(event);
    this.#chart.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (this.#dragStart !== null) this.#drawBand(this.#dragged(event) ?? this.#range);
    this.#point(event);
  }

  /** @param {PointerEvent} event */
  #release(event) {
    if (this.#dragStart === null) return;
    const range = this.#dragged(event);
    this.#dragStart = null;
    this.#onPick(range);
  }

  /** @param {PointerEvent | null} event */
  #point(event) {
    assign(this.#rule, { visibility: event ? "visible" : "hidden" });
    if (!event || !this.#answer) return hideTooltip();
    const { unit, step_ms: step, by } = this.#answer;
    const time = this.#floor(Math.max(this.#x.valueAt(0), this.#x.valueAt(this.#offset(event)) - 1));
    assign(this.#rule, { x1: this.#x.at(time + step / 2), x2: this.#x.at(time + step / 2) });
    /** @type {[Node, string][]} */
    const rows = this.#lines.map(({ group, points }, index) => {
      const point = points.find((candidate) => this.#floor(candidate.time_ms) === time);
      const key = html(
        "span",
        { class: "key" },
        html("i", { class: `swatch series-${index}` }),
        group || (by ? `no ${by}` : "all"),
      );
      return [key, point ? formatValue(point.value, unit) : "no data"];
    });
    showTooltip(event, html("strong", {}, formatTime(time)), facts(rows));
  }
}
