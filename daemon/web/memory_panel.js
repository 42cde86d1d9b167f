// What resident memory consists of: the answer of `memprofctl memory`.
import { assign, html } from "./dom.js";
import { figures } from "./figures.js";
import { formatBytes, formatShare } from "./format.js";
import { describeTime } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { sentence } from "./wording.js";

/** @typedef {Record<string, number | undefined>} Parts one that cannot be known is absent, and lies in "other" */
/**
 * @typedef {object} MemoryAnswer
 * @property {number | null} resident_bytes
 * @property {Parts} parts
 * @property {string} explanation
 * @property {import("./catalog.js").Coverage} selection
 */

/** The place of each is also its colour. */
export const PARTS = Object.entries({
  heap: "Heap",
  allocator: "Allocator",
  mapped: "Mapped",
  files: "Files",
  other: "Other",
}).map(([name, title], colour) => ({ name, title, colour }));

export class MemoryPanel extends Panel {
  /** @param {AbortSignal} closed */
  constructor(closed) {
    super("Parts of resident memory", closed);
    this.warns = false;
  }

  /** @param {import("./state.js").Values} selection */
  update(selection) {
    this.load("memory", selection, (/** @type {MemoryAnswer} */ answer) => {
      const { resident_bytes: resident, parts } = answer;
      if (resident === null) return emptyState("Resident memory was not measured here");
      this.subtitle.textContent = describeTime("resident_bytes", answer.selection);
      const known = PARTS.filter(({ name }) => name in parts).map((part) => ({
        ...part,
        bytes: parts[part.name] ?? 0,
      }));
      const bar = known.map(({ title, colour, bytes }) =>
        assign(html("i", { class: `series-${colour}`, title }), { "--weight": bytes }),
      );
      /** @type {import("./figures.js").Figure[]} */
      const items = known.map(({ title, colour, bytes }) => [
        html("span", { class: "key" }, html("i", { class: `swatch series-${colour}` }), title),
        formatBytes(bytes),
        formatShare(bytes, resident),
      ]);
      return [
        figures([["Resident", formatBytes(resident)], ...items]),
        html("div", { class: "parts" }, bar),
        html("p", { class: "explanation" }, sentence(answer.explanation)),
      ];
    });
  }
}
