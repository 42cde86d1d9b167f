// A metric over time, with a line for each group or an area for each part. Dragging across it picks a range.
import { assign, fill, html, onWidth, svg } from "./dom.js";
import { formatTime, formatValue } from "./format.js";
import { linearScale, timeTicks, valueTicks } from "./scale.js";
import { linePaths } from "./sparkline.js";
import { facts, hideTooltip, showTooltip } from "./tooltip.js";

/**
 * @typedef {object} Point
 * @property {number} time_ms
 * @property {number} value
 * @property {number} [max]
 * @property {number} [top] where it is drawn, if it lies on other series
 * @property {import("./memory_panel.js").Parts} [parts]
 */
/** @typedef {{group: string, points: Point[], rest?: number, colour?: number}} Series `rest` counts the groups in it */
/** @typedef {{time: number, text: string, value?: number}} Mark a point, or without a value a moment */
/**
 * @typedef {object} Chart an answer of `series`, and what else to draw
 * @property {string} unit
 * @property {string | null} by
 * @property {number} step_ms
 * @property {Series[]} series
 * @property {boolean} [stacked]
 * @property {number | null} [limit]
 * @property {Mark[]} [marks]
 */
/** @typedef {[since: number, until: number]} Range */

const [LEFT, RIGHT, TOP, BOTTOM] = [72, 12, 8, 22];
const MAX_LINES = 7;
/** More areas on top of each other turn to mud. */
const MAX_AREAS = 3;
const LONE_POINT_STEPS = 5;
const MIN_BAND_PIXELS = 1;
const MIN_DRAG_PIXELS = 4;
const PIXELS_PER_TICK = 120;
const [LETTER_PIXELS, LINE_PIXELS] = [7, 16];
/** A limit that is more times the greatest value would flatten the lines, so only the legend names it. */
const MAX_LIMIT_RATIO = 4;
/** Room for the text over a mark or a limit. */
const HEADROOM = 1.1;

/** @param {Point} point */
function heightOf({ top, value }) {
  return top ?? value;
}

export class Timeline {
  /** @type {Chart | undefined} */ #answer;
  /** @type {(Series & {colour: number})[]} */ #lines = [];
  /** @type {Range | null} */ #range = null;
  /** @type {number | null} */ #dragStart = null;
  #x = linearScale([0, 1], [0, 1]);
  #onPick;
  #onGroup;
  #legend = html("div", { class: "legend" });
  #height;
  #band = svg("rect", { class: "band", y: TOP });
  #rule = svg("line", { class: "rule", y1: TOP });
  #chart = svg("svg", { class: "chart timeline", role: "img", "aria-label": "Timeline" });

  /**
   * @param {number} height in pixels
   * @param {(range: Range, isClick: boolean) => void} onPick gets the dragged range, or the step that was clicked
   * @param {(group: string) => void} onGroup one was chosen in the legend
   */
  constructor(height, onPick, onGroup) {
    this.#height = height;
    assign(this.#band, { height: height - TOP - BOTTOM });
    assign(this.#rule, { y2: height - BOTTOM });
    this.#onPick = onPick;
    this.#onGroup = onGroup;
    this.element = html("div", {}, this.#chart, this.#legend);
    assign(this.#chart, {
      height,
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

  /** @param {Chart} answer has at least one point */
  show(answer) {
    if (answer === this.#answer) return;
    const peak = (/** @type {Series} */ series) => Math.max(...series.points.map((point) => point.value));
    const groups = answer.series.filter(({ rest }) => !rest);
    const largest = groups.toSorted((a, b) => peak(b) - peak(a)).slice(0, MAX_LINES);
    this.#answer = answer;
    this.#lines = answer.series
      .filter((series) => largest.includes(series))
      .map((series, colour) => ({ colour, ...series }));
    this.#draw();
    const hidden = answer.series.reduce((count, { rest }) => count + (rest ?? 1), 0) - this.#lines.length;
    const limit =
      answer.limit && !this.#drawnLimit && `The limit of ${formatValue(answer.limit, answer.unit)} lies far above.`;
    fill(this.#legend, this.#keys(answer), hidden > 0 && `and ${hidden} smaller ones`, limit || null);
  }

  /** @param {Chart} chart */
  #keys({ by, stacked }) {
    if (!by && !stacked) return [];
    return this.#lines.map(({ group, colour }) => {
      const content = [html("i", { class: `swatch series-${colour}` }), group || `no ${by}`];
      const attributes = { class: "key link", title: "Select only this", onclick: () => this.#onGroup(group) };
      return by ? html("button", attributes, content) : html("span", { class: "key" }, content);
    });
  }

  get #highest() {
    const marked = this.#answer?.marks?.map(({ value = 0 }) => value * HEADROOM) ?? [];
    return Math.max(...this.#lines.flatMap(({ points }) => points.map(heightOf)), ...marked);
  }

  get #drawnLimit() {
    const limit = this.#answer?.limit ?? 0;
    return limit <= MAX_LIMIT_RATIO * this.#highest ? limit : 0;
  }

  #draw() {
    const width = this.element.clientWidth;
    if (!this.#answer || width === 0) return;
    const { unit, step_ms: step, stacked, marks = [] } = this.#answer;
    const floor = this.#height - BOTTOM;
    const points = this.#lines.flatMap((series) => series.points);
    const steps = [...points.map((point) => point.time_ms), ...marks.map(({ time }) => time)].map((time) =>
      this.#floor(time),
    );
    const [first, last] = [Math.min(...steps), Math.max(...steps)];
    const padding = first === last ? LONE_POINT_STEPS * step : 0;
    const [start, end] = [first - padding, last + step + padding];
    const ticks = valueTicks(Math.max(this.#highest, this.#drawnLimit * HEADROOM), unit);
    const x = (this.#x = linearScale([start, end], [LEFT, width - RIGHT]));
    const y = linearScale([0, ticks[ticks.length - 1]], [floor, TOP]);
    const grid = ticks.flatMap((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: width - RIGHT, y1: y.at(value), y2: y.at(value) }),
      svg("text", { class: "y", x: LEFT - 8, y: y.at(value) }, formatValue(value, unit).replace(/\.0+ /, " ")),
    ]);
    const times = timeTicks(start, end, width / PIXELS_PER_TICK)
      .filter(([time, text]) => x.at(time) + (text.length * LETTER_PIXELS) / 2 < width)
      .map(([time, text]) => svg("text", { class: "x", x: x.at(time), y: this.#height - 5 }, text));
    const lines = this.#lines.map((series) => {
      const places = series.points.flatMap((point, at) => {
        const [time, value] = [point.time_ms, heightOf(point)];
        const place = /** @type {[number, number]} */ ([x.at(this.#floor(time) + step / 2), y.at(value)]);
        return at > 0 && time - this.#floor(series.points[at - 1].time_ms) > step ? [null, place] : [place];
      });
      const style = stacked ? "stacked" : this.#lines.length > MAX_AREAS ? "bare" : "";
      return svg("g", { class: `series series-${series.colour} ${style}` }, linePaths(places, floor));
    });
    const areas = stacked ? lines.toReversed() : lines;
    fill(this.#chart, grid, times, areas, this.#band, this.#limitLine(y, width), this.#marks(y, width), this.#rule);
    this.#drawBand(this.#range);
    this.#point(null);
  }

  /**
   * @param {import("./scale.js").Scale} y
   * @param {number} width
   */
  #limitLine(y, width) {
    if (!this.#drawnLimit || !this.#answer) return null;
    const level = y.at(this.#drawnLimit);
    const text = svg(
      "text",
      { x: LEFT + 6, y: level - 5 },
      `limit ${formatValue(this.#drawnLimit, this.#answer.unit)}`,
    );
    return svg("g", { class: "limit" }, svg("line", { x1: LEFT, x2: width - RIGHT, y1: level, y2: level }), text);
  }

  /**
   * @param {import("./scale.js").Scale} y
   * @param {number} width
   */
  #marks(y, width) {
    const { marks = [], step_ms: step = 0 } = this.#answer ?? {};
    return marks.map(({ time, value, text }) => {
      const x = this.#x.at(this.#floor(time) + step / 2);
      const [side, anchor] = x > (LEFT + width) / 2 ? [-8, "end"] : [8, "start"];
      // The limit has its text above it.
      const isUnder = this.#drawnLimit > 0 && Math.abs(y.at(value ?? 0) - y.at(this.#drawnLimit)) < LINE_PIXELS;
      const [shape, level] =
        value === undefined
          ? [svg("line", { x1: x, x2: x, y1: TOP, y2: y.at(0) }), y.at(0)]
          : [svg("circle", { cx: x, cy: y.at(value), r: 4 }), y.at(value) + (isUnder ? LINE_PIXELS + 7 : 0)];
      return svg(
        "g",
        { class: "mark" },
        shape,
        svg("text", { x: x + side, y: level - 7, "text-anchor": anchor }, text),
      );
    });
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
    const step = this.#stepAt(event);
    this.#onPick(range ?? [step, step + (this.#answer?.step_ms ?? 0)], !range);
  }

  /** @param {PointerEvent} event */
  #stepAt(event) {
    return this.#floor(Math.max(this.#x.valueAt(0), this.#x.valueAt(this.#offset(event)) - 1));
  }

  /** @param {PointerEvent | null} event */
  #point(event) {
    assign(this.#rule, { visibility: event ? "visible" : "hidden" });
    if (!event || !this.#answer) return hideTooltip();
    const { unit, step_ms: step, by } = this.#answer;
    const time = this.#stepAt(event);
    assign(this.#rule, { x1: this.#x.at(time + step / 2), x2: this.#x.at(time + step / 2) });
    /** @type {[Node, string][]} */
    const rows = this.#lines.map(({ group, points, colour }) => {
      const point = points.find((candidate) => this.#floor(candidate.time_ms) === time);
      const key = html(
        "span",
        { class: "key" },
        html("i", { class: `swatch series-${colour}` }),
        group || (by ? `no ${by}` : "all"),
      );
      return [key, point ? formatValue(point.value, unit) : "no data"];
    });
    showTooltip(event, html("strong", {}, formatTime(time)), facts(rows));
  }
}
