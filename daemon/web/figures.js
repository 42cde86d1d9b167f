// A row of headline numbers.
import { html } from "./dom.js";

/** @param {[title: string, value: string, note?: string][]} items */
export function figures(items) {
  const figure = (/** @type {(typeof items)[0]} */ [title, value, note]) =>
    html("div", {}, html("dt", {}, title), html("dd", {}, value, note && html("small", {}, note)));
  return html("dl", { class: "figures" }, items.map(figure));
}
