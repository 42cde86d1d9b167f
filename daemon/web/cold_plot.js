// Allocation contexts by mean lifetime and access density, sized by bytes, with clang's thresholds as movable lines.
import { assign, fill, html, onWidth, svg } from "./dom.js";
import { counted, formatBytes, formatCount, formatDuration, formatPlace, threeDigits } from "./format.js";
import { logScale } from "./scale.js";
import { facts, hideTooltip, showTooltip } from "./tooltip.js";

/**
 * @typedef {object} Context
 * @property {string} name
 * @property {string} file
 * @property {number} line
 * @property {"cold" | "notcold" | "hot"} class
 * @property {number} bytes
 * @property {number} objects
 * @property {number | null} lifetime_ms
 * @property {number | null} density
 * @property {string} delivery
 * @property {string | null} why the hint may not arrive
 * @property {boolean} undersampled
 * @property {import("./format.js").Frame[]} frames
 */
/** @typedef {{cold_lifetime_ms: number, cold_density: number}} Thresholds */

const [HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [390, 64, 24, 36, 44];
const [MIN_RADIUS, MAX_RADIUS] = [2.5, 20];
const LIFETIME_TICKS = [1, 10, 100, 1000, 10_000, 60_000, 600_000, 3_600_000, 21_600_000, 86_400_000, 604_800_000];
/** Both axes are logarithmic, so 0 gets a place of its own, a little below the least that MemProf records. */
const [ZERO_LIFETIME_MS, ZERO_DENSITY] = [0.2, 0.001];
const MIN_TICK_PIXELS = 38;
const KEY_FACTOR = 1.25;

/**
 * To two digits, and a lifetime to whole seconds, which is what clang takes.
 * @param {keyof Thresholds} key
 * @param {number} value
 */
function rounded(key, value) {
  const short = Number(value.toPrecision(2));
  return key === "cold_lifetime_ms" ? Math.round(short / 1000) * 1000 : short;
}

/** @param {Context} context */
function describe(context) {
  const rows = facts([
    ["Class", context.class === "cold" ? "cold" : "not cold"],
    ["Bytes", `${formatBytes(context.bytes)} in ${counted(context.objects, "object")}`],
    ["Mean lifetime", formatDuration(context.lifetime_ms ?? 0)],
    ["Access density", threeDigits(context.density ?? 0)],
  ]);
  return [html("div", { class: "name" }, context.name), html("div", { class: "dim" }, formatPlace(context)), rows];
}

export class ColdPlot {
  /** @type {Context[]} */ #contexts = [];
  /** @type {Thresholds} */ #thresholds = { cold_lifetime_ms: 0, cold_density: 0 };
  #x = logScale([1, 2], [0, 1]);
  #y = logScale([1, 2], [0, 1]);
  #onMove;
  #onPick;
  #axes = svg("g");
  #dots = svg("g");
  #region = svg("rect", { class: "cold-region" });
  #lifetime = this.#handle("cold_lifetime_ms", "Least lifetime of cold memory");
  #density = this.#handle("cold_density", "Greatest access density of cold memory");
  #chart = svg(
    "svg",
    { class: "chart plot", height: HEIGHT },
    this.#region,
    this.#axes,
    this.#dots,
    this.#lifetime,
    this.#density,
  );
  element = html("div", {}, this.#chart);

  /**
   * @param {(key: keyof Thresholds, value: number) => void} onMove
   * @param {(context: Context) => void} onPick
   */
  constructor(onMove, onPick) {
    this.#onMove = onMove;
    this.#onPick = onPick;
    onWidth(this.element, () => this.#draw());
  }

  /**
   * @param {Context[]} contexts the largest first
   * @param {Thresholds} thresholds
   */
  show(contexts, thresholds) {
    if (contexts === this.#contexts) return;
    this.#contexts = contexts;
    this.#thresholds = thresholds;
    this.#draw();
  }

  /**
   * @param {keyof Thresholds} key
   * @param {string} label
   */
  #handle(key, label) {
    const upright = key === "cold_lifetime_ms";
    const parts = [svg("line", { class: "grip" }), svg("line"), svg("text")];
    const handle = svg("g", { class: `threshold ${upright ? "upright" : "level"}` }, parts);
    /** @param {number} value */
    const move = (value) => {
      this.#thresholds = { ...this.#thresholds, [key]: rounded(key, value) };
      this.#drawThresholds();
    };
    /** @param {PointerEvent} event */
    const drag = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      const { left, top } = this.#chart.getBoundingClientRect();
      move(upright ? this.#x.valueAt(event.clientX - left) : this.#y.valueAt(event.clientY - top));
    };
    /** @param {KeyboardEvent} event */
    const step = (event) => {
      if (!event.key.startsWith("Arrow") || event.altKey) return;
      event.preventDefault();
      const [value, least] = [this.#thresholds[key], upright ? 1000 : ZERO_DENSITY];
      const rises = event.key === "ArrowRight" || event.key === "ArrowUp";
      move(
        rises ? Math.max(value * KEY_FACTOR, value + least) : Math.max(0, Math.min(value / KEY_FACTOR, value - least)),
      );
      this.#onMove(key, this.#thresholds[key]);
    };
    return assign(handle, {
      tabindex: 0,
      role: "slider",
      "aria-label": label,
      onpointerdown: (event) => handle.setPointerCapture(event.pointerId),
      onpointermove: drag,
      onpointerup: () => this.#onMove(key, this.#thresholds[key]),
      onkeydown: step,
    });
  }

  #draw() {
    const right = this.element.clientWidth - RIGHT;
    if (right <= LEFT) return;
    const { cold_lifetime_ms: lifetime, cold_density: density } = this.#thresholds;
    const longest = 8 * Math.max(200_000, lifetime, ...this.#contexts.map((context) => context.lifetime_ms ?? 0));
    const densest = 4 * Math.max(1, density, ...this.#contexts.map((context) => context.density ?? 0));
    this.#x = logScale([ZERO_LIFETIME_MS, longest], [LEFT + MAX_RADIUS, right]);
    this.#y = logScale([ZERO_DENSITY, densest], [HEIGHT - BOTTOM - MAX_RADIUS, TOP]);
    this.#drawAxes(right, longest, densest);
    fill(
      this.#dots,
      this.#contexts.map((context) => this.#dot(context)),
    );
    this.#drawThresholds();
  }

  /**
   * @param {number} right
   * @param {number} longest
   * @param {number} densest
   */
  #drawAxes(right, longest, densest) {
    const bottom = HEIGHT - BOTTOM;
    const decades = Array.from({ length: Math.floor(Math.log10(densest)) + 3 }, (_, index) => 10 ** (index - 2));
    const marks = [0];
    for (const ms of LIFETIME_TICKS)
      if (ms < longest && this.#x.at(ms) - this.#x.at(marks[marks.length - 1]) >= MIN_TICK_PIXELS) marks.push(ms);
    const upright = marks.flatMap((ms) => [
      svg("line", { class: "grid", x1: this.#x.at(ms), x2: this.#x.at(ms), y1: TOP, y2: bottom }),
      svg("text", { class: "x", x: this.#x.at(ms), y: bottom + 16 }, ms ? formatDuration(ms) : "0"),
    ]);
    const level = [0, ...decades].flatMap((value) => [
      svg("line", { class: "grid", x1: LEFT, x2: right, y1: this.#y.at(value), y2: this.#y.at(value) }),
      svg(
        "text",
        { class: "y", x: LEFT - 8, y: this.#y.at(value) },
        value < 1 ? threeDigits(value) : formatCount(value),
      ),
    ]);
    const titles = [
      svg("text", { class: "x", x: (LEFT + right) / 2, y: HEIGHT - 6 }, "Mean lifetime"),
      svg("text", { x: 0, y: 10 }, "Accesses per byte and second"),
    ];
    fill(this.#axes, upright, level, titles);
  }

  /** @param {Context} context */
  #dot(context) {
    return svg("circle", {
      class: context.class === "cold" ? "cold" : "warm",
      cx: this.#x.at(context.lifetime_ms ?? 0),
      cy: this.#y.at(context.density ?? 0),
      r: Math.max(MIN_RADIUS, MAX_RADIUS * Math.sqrt(context.bytes / (this.#contexts[0].bytes || 1))),
      onpointermove: (event) => showTooltip(event, describe(context)),
      onpointerleave: hideTooltip,
      onclick: () => this.#onPick(context),
    });
  }

  #drawThresholds() {
    const { cold_lifetime_ms: lifetime, cold_density: density } = this.#thresholds;
    const [x, y] = [this.#x.at(lifetime), this.#y.at(density)];
    const [right, bottom] = [this.element.clientWidth - RIGHT, HEIGHT - BOTTOM];
    assign(this.#region, { x, y, width: Math.max(0, right - x), height: bottom - y });
    this.#place(
      this.#lifetime,
      { x1: x, x2: x, y1: TOP, y2: bottom },
      [x, TOP - 6],
      lifetime,
      `≥ ${lifetime / 1000} s`,
    );
    this.#place(this.#density, { x1: LEFT, x2: right, y1: y, y2: y }, [right, y - 6], density, `< ${density}`);
  }

  /**
   * @param {SVGGElement} handle
   * @param {import("./dom.js").Attributes} ends
   * @param {[number, number]} label where it goes
   * @param {number} value
   * @param {string} text
   */
  #place(handle, ends, [x, y], value, text) {
    assign(handle, { "aria-valuenow": value, "aria-valuetext": text });
    for (const line of handle.querySelectorAll("line")) assign(line, ends);
    for (const caption of handle.querySelectorAll("text")) fill(assign(caption, { x, y }), text);
  }
}
