// A row of headline numbers.
import { html } from "./dom.js";

/** @typedef {[title: import("./dom.js").Child, value: string, note?: string]} Figure */

/** @param {Figure[]} items */
export function figures(items) {
  const figure = (/** @type {Figure} */ [title, value, note]) =>
    html("div", {}, html("dt", {}, title), html("dd", {}, value, note && html("small", {}, note)));
  return html("dl", { class: "figures" }, items.map(figure));
}
