// The stacks of a selection: its flame graph, its top functions, and the lines of the picked one.
import { downloadButton } from "./controls.js";
import { html } from "./dom.js";
import { FlamePanel } from "./flame_panel.js";
import { counted } from "./format.js";
import { functionTable, rowParams, sorting } from "./function_table.js";
import { LinesPanel } from "./lines_panel.js";
import { Panel } from "./panel.js";
import { metricParams, stackSelection } from "./state.js";
import { amountCell } from "./table.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {{flat: number, cum: number, flat_error?: number, cum_error?: number}} Amounts */
/** @typedef {import("./function_table.js").FunctionRow & Amounts} TopRow */
/** @typedef {{unit: string, total: number, row_count: number, rows: TopRow[]}} TopAnswer */

/**
 * @param {string} title
 * @param {"flat" | "cum"} key
 * @param {TopAnswer} answer
 * @returns {import("./function_table.js").SortableColumn<TopRow>}
 */
function amountColumn(title, key, { unit, total }) {
  const cell = (/** @type {TopRow} */ row) => amountCell(row[key], unit, total, row[`${key}_error`]);
  return { title, key, kind: "number", size: (row) => row[key], cell };
}

export class Stacks {
  /** @type {Values} */ #asked = {};
  #flame;
  #top;
  #lines;

  /** @param {AbortSignal} closed */
  constructor(closed) {
    /** @type {(format: string, also?: Values) => HTMLElement} */
    const save = (format, also) =>
      downloadButton(
        format,
        "export",
        () => ({ ...this.#asked, format, ...also }),
        (error) => this.#flame.complain(error),
      );
    this.#flame = new FlamePanel("Flame graph", closed, save("pprof", { "skip-std": null }), save("html"));
    this.#top = new Panel("Top functions", closed);
    this.#lines = new LinesPanel(closed);
    this.#top.warns = false;
    this.#top.after = this.#lines.after = this.#flame;
    const side = html("div", { class: "column" }, this.#top.element, this.#lines.element);
    this.element = html("div", { class: "beside" }, this.#flame.element, side);
  }

  /** @param {Values} [also] overrides the address bar */
  update(also) {
    const asked = (this.#asked = { ...stackSelection(), ...metricParams(), ...also });
    const sort = sorting().key === "cum" ? "cum" : "flat";
    this.element.hidden = false;
    this.#flame.update(asked);
    this.#lines.update(asked);
    this.#top.load("top", { ...asked, sort, ...rowParams() }, (/** @type {TopAnswer} */ answer) => {
      this.#top.subtitle.textContent = counted(answer.row_count, "function");
      const columns = [amountColumn("Self", "flat", answer), amountColumn("Total", "cum", answer)];
      return functionTable(answer, columns, "flat");
    });
  }

  hide() {
    for (const panel of [this.#flame, this.#top, this.#lines]) panel.hide();
    this.element.hidden = true;
  }
}
