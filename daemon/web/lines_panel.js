// The values of the picked function by source line. The daemon opens no source file, so memprofctl shows the text.
import { memprofctlLine } from "./command_line.js";
import { html } from "./dom.js";
import { shortName } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { change, encode, get } from "./state.js";
import { amountCell, table } from "./table.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {{line: number, flat: number, cum: number}} Line */
/** @typedef {{name: string, file: string, module: string, lines: Line[]}} Listing */
/** @typedef {{unit: string, total: number, functions: Listing[]}} SourceAnswer */

/** Even with each letter escaped, a pattern then stays within the daemon's limit. */
const MAX_PATTERN_LETTERS = 1000;

/** @param {string} name */
function patternFor(name) {
  const letters = [...name];
  const start = letters.slice(0, MAX_PATTERN_LETTERS).join("");
  return `^${start.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}${letters.length > MAX_PATTERN_LETTERS ? "" : "$"}`;
}

/**
 * @param {Listing} listing
 * @param {SourceAnswer} answer
 */
function lineTable({ file, module, lines }, { unit, total }) {
  const most = Math.max(...lines.map(({ cum }) => cum));
  const place = (/** @type {Line} */ { line }) =>
    line ? html("span", { class: "name" }, `${file.slice(file.lastIndexOf("/") + 1)}:${line}`) : "not known";
  /** @type {import("./table.js").Column<Line>[]} */
  const columns = [
    { title: "Self", kind: "number", cell: ({ flat }) => amountCell(flat, unit, total) },
    { title: "Total", kind: "number", cell: ({ cum }) => amountCell(cum, unit, total) },
    { title: "Line", kind: "wide", cell: place },
  ];
  const marked = (/** @type {Line} */ { cum }) => ({ class: lines.length > 1 && cum === most && "picked" });
  return [html("p", { class: "dim footer" }, file || module), table(columns, lines, marked)];
}

export class LinesPanel extends Panel {
  /** @param {AbortSignal} closed */
  constructor(closed) {
    super("Lines", closed, html("button", { onclick: () => change({ function: null }) }, "Close"));
    this.warns = false;
  }

  /** @param {Values} selection */
  update(selection) {
    const name = get("function");
    if (!name) return this.hide();
    const pattern = patternFor(name);
    this.load("source", { ...selection, function: pattern, limit: "0" }, (/** @type {SourceAnswer} */ answer) => {
      this.subtitle.textContent = shortName(name);
      const listings = answer.functions.filter((listing) => listing.name === name);
      if (listings.length === 0) return emptyState("No selected stack passes through this function");
      if (listings.every(({ lines }) => lines.every(({ line }) => !line)))
        return emptyState("Its lines are not known", "They come from a binary that was built with -g. See Doctor.");
      const flags = [...new URLSearchParams(encode(selection))].flatMap(([flag, value]) =>
        flag === "skip-std" ? ["--skip-std"] : [`--${flag}`, value],
      );
      return [
        ...listings.flatMap((listing) => lineTable(listing, answer)),
        html("p", { class: "dim footer" }, "To see these values beside the code, run this in your source folder:"),
        memprofctlLine("source", pattern, ...flags, "--source-dir", "."),
      ];
    });
  }
}
