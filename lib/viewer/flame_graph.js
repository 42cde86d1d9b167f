// Draws a flame graph, and turns clicks and keys into requests to zoom. Its owner keeps the state.
import { assign, fill, html, onWidth } from "./dom.js";
import { buildBoxes, searchFor, sumMatches } from "./flame_model.js";
import { describeBox, flameLegend, paintOf } from "./flame_paint.js";
import { counted, fitName, formatShare, formatValue } from "./format.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @typedef {import("./flame_model.js").Box} Box */
/** @typedef {import("./flame_model.js").FlameAnswer} FlameAnswer */

const MIN_BOX_PIXELS = 0.5;
const MIN_LABEL_PIXELS = 28;
const LETTER_PIXELS = 6.6;

export class FlameGraph {
  /** @type {FlameAnswer | undefined} */ #answer;
  /** @type {Box[]} */ #boxes = [];
  /** @type {Map<Box, HTMLElement>} */ #drawn = new Map();
  /** @type {WeakMap<EventTarget, Box>} */ #boxOf = new WeakMap();
  #zoom = "";
  #cursor = "";
  #search = "";
  #picked = "";
  #onZoom;
  #summary = html("span", { class: "flame-summary" });
  #legend = html("span", { class: "legend" });
  #area = html("div", {
    class: "flame",
    tabindex: 0,
    role: "application",
    "aria-label": "Flame graph. Arrow keys move, Enter zooms, Escape shows all.",
  });

  /** @param {(id: string, name: string) => void} onZoom gets a box and its function, both empty for the root */
  constructor(onZoom) {
    this.#onZoom = onZoom;
    this.element = html(
      "div",
      {},
      html("div", { class: "flame-bar" }, this.#summary, this.#legend),
      html("div", { class: "flame-scroll" }, this.#area),
    );
    assign(this.#area, {
      onclick: (event) => this.#zoomTo(this.#boxOf.get(event.target)),
      onpointermove: (event) => this.#explain(this.#boxOf.get(event.target), event),
      onpointerleave: hideTooltip,
      onblur: hideTooltip,
      onkeydown: (event) => this.#onKey(event),
    });
    onWidth(this.#area, () => this.#draw());
  }

  /**
   * @param {FlameAnswer} answer
   * @param {string} zoom the id of the box that fills the width
   */
  show(answer, zoom) {
    if (answer === this.#answer && zoom === this.#zoom) return;
    if (answer !== this.#answer) this.#boxes = buildBoxes(answer);
    // A pointer that rests on the graph would keep the old values in view.
    if (this.#area.matches(":hover")) hideTooltip();
    this.#answer = answer;
    this.#zoom = zoom;
    fill(this.#legend, flameLegend(answer.kind));
    this.#draw();
  }

  /**
   * @param {string} search lights up the boxes that hold this text, and dims the others
   * @param {string} picked outlines the boxes of this function
   */
  mark(search, picked) {
    this.#search = search.trim();
    this.#picked = picked;
    this.#applyMarks();
  }

  get #top() {
    return this.#boxes.find((box) => box.node.id === this.#zoom) ?? this.#boxes[0];
  }

  #draw() {
    const [top, answer] = [this.#top, this.#answer];
    if (!answer) return;
    const pixels = this.#area.clientWidth;
    this.#drawn.clear();
    for (let box = top.parent; box; box = box.parent) this.#add(box, answer, 0, 1, pixels).classList.add("above");
    const waiting = top.width > 0 ? [top] : [];
    let depth = top.depth;
    for (let box; (box = waiting.pop());) {
      if ((box.width / top.width) * pixels < MIN_BOX_PIXELS) continue;
      this.#add(box, answer, (box.start - top.start) / top.width, box.width / top.width, pixels);
      depth = Math.max(depth, box.depth);
      waiting.push(...box.children);
    }
    assign(this.#area, { "--rows": depth + 1 });
    fill(this.#area, [...this.#drawn.values()]);
    this.#applyMarks();
  }

  /**
   * @param {Box} box
   * @param {FlameAnswer} answer
   * @param {number} left a share of the whole width, like `width`
   * @param {number} width
   * @param {number} pixels the whole width
   */
  #add(box, answer, left, width, pixels) {
    const element = document.createElement("div");
    const [paint, strength] = paintOf(box, answer.kind);
    const labelled = width * pixels >= MIN_LABEL_PIXELS;
    element.className = `box ${paint}${box.frame.inlined ? " inlined" : ""}${labelled ? " labelled" : ""}`;
    element.style.cssText = `left:${100 * left}%;width:${100 * width}%;--row:${box.depth};--share:${100 * strength}%`;
    if (labelled) element.textContent = fitName(box.name, (width * pixels) / LETTER_PIXELS);
    this.#drawn.set(box, element);
    this.#boxOf.set(element, box);
    return element;
  }

  #applyMarks() {
    if (!this.#answer) return;
    const finds = searchFor(this.#search);
    const found = new Set(this.#search ? this.#answer.frames.filter((frame) => finds(frame.function, frame.file)) : []);
    for (const [box, element] of this.#drawn) {
      element.classList.toggle("missed", this.#search !== "" && !found.has(box.frame));
      element.classList.toggle("picked", box.parent !== null && box.frame.function === this.#picked);
      element.classList.toggle("cursor", box.node.id === this.#cursor);
    }
    const { unit, stacks, kind, nodes } = this.#answer;
    const [total, shown] = [this.#boxes[0].node.value, this.#top.node.value];
    const rest =
      kind === "diff" ? `against ${formatValue(nodes[0].base ?? 0, unit)}` : `in ${counted(stacks, "stack")}`;
    const parts = [`${formatValue(total, unit)} ${rest}`];
    if (this.#top.parent) parts.push(`zoomed to ${formatValue(shown, unit)} (${formatShare(shown, total)})`);
    if (this.#search) {
      const { value, exact } = sumMatches(this.#top, (frame) => found.has(frame));
      const sum = `${exact ? "" : "at least "}${formatValue(value, unit)} (${formatShare(value, shown)}) match`;
      parts.push(value || exact ? sum : "any match is too narrow to draw");
    }
    const reset = html("button", { class: "link", onclick: () => this.#zoomTo(this.#boxes[0]) }, "Show all");
    fill(this.#summary, parts.join(" · "), this.#top.parent && reset);
  }

  /** @param {Box | undefined} box */
  #zoomTo(box) {
    if (!box) return;
    this.#cursor = box.node.id;
    hideTooltip();
    if (box.parent) this.#onZoom(box.node.id, box.frame.function);
    else this.#onZoom("", "");
  }

  /**
   * @param {Box | undefined} box
   * @param {{clientX: number, clientY: number}} at
   */
  #explain(box, at) {
    if (box && this.#answer) showTooltip(at, describeBox(box, this.#answer));
    else hideTooltip();
  }

  /**
   * @param {Box} from
   * @param {string} key
   */
  #neighbour(from, key) {
    const drawn = [...this.#drawn.keys()];
    const row = drawn.filter((box) => box.depth === from.depth).sort((a, b) => a.start - b.start);
    if (key === "ArrowUp") return from.parent;
    if (key === "ArrowDown") return drawn.filter((box) => box.parent === from).sort((a, b) => b.width - a.width)[0];
    return row[row.indexOf(from) + (key === "ArrowLeft" ? -1 : 1)];
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const from = [...this.#drawn.keys()].find((box) => box.node.id === this.#cursor) ?? this.#top;
    if (event.key === "Enter" || event.key === " ") this.#zoomTo(from);
    else if (event.key === "Escape") this.#zoomTo(this.#boxes[0]);
    else if (event.key.startsWith("Arrow")) this.#moveTo(this.#neighbour(from, event.key) ?? from);
    else return;
    event.preventDefault();
  }

  /** @param {Box} box */
  #moveTo(box) {
    this.#cursor = box.node.id;
    this.#applyMarks();
    const element = this.#drawn.get(box) ?? this.#area;
    element.scrollIntoView({ block: "nearest" });
    const { left, bottom } = element.getBoundingClientRect();
    this.#explain(box, { clientX: left, clientY: bottom });
  }
}
