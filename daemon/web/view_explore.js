// A timeline, the flame graph of the picked range, and its top functions.
import { downloadButton } from "./controls.js";
import { html } from "./dom.js";
import { FlamePanel } from "./flame_panel.js";
import { counted, formatValue } from "./format.js";
import { functionTable, rowParams, sorting } from "./function_table.js";
import { Panel } from "./panel.js";
import { metricParams, stackSelection } from "./state.js";
import { shareBar } from "./table.js";
import { TimelinePanel } from "./timeline_panel.js";

/** @typedef {import("./function_table.js").FunctionRow & {flat: number, cum: number}} TopRow */
/** @typedef {{unit: string, total: number, row_count: number, rows: TopRow[]}} TopAnswer */

function asked() {
  return { ...stackSelection(), ...metricParams() };
}

/**
 * @param {string} title
 * @param {"flat" | "cum"} key
 * @param {TopAnswer} answer
 * @returns {import("./function_table.js").SortableColumn<TopRow>}
 */
function amountColumn(title, key, { unit, total }) {
  const cell = (/** @type {TopRow} */ row) => [
    html("span", {}, formatValue(row[key], unit)),
    shareBar(row[key], total),
  ];
  return { title, key, kind: "number", size: (row) => row[key], cell };
}

/** @type {import("./app.js").View} */
export const exploreView = {
  title: "Explore",
  controls: ["service", "labels", "metric", "time", "stacks"],
  open(closed) {
    /** @type {(format: string, also?: import("./state.js").Values) => HTMLElement} */
    const save = (format, also) =>
      downloadButton(
        format,
        "export",
        () => ({ ...asked(), format, ...also }),
        (error) => flame.complain(error),
      );
    const timeline = new TimelinePanel("Timeline", closed);
    const flame = new FlamePanel("Flame graph", closed, save("pprof", { "skip-std": null }), save("html"));
    const top = new Panel("Top functions", closed);
    top.warns = false;
    top.after = flame;
    /** @param {TopAnswer} answer */
    const renderTop = (answer) => {
      top.subtitle.textContent = counted(answer.row_count, "function");
      const columns = [amountColumn("Self", "flat", answer), amountColumn("Total", "cum", answer)];
      return functionTable(answer, columns, "flat");
    };
    return {
      elements: [timeline.element, html("div", { class: "beside" }, flame.element, top.element)],
      update(outdated) {
        flame.update(asked());
        top.load("top", { ...asked(), sort: sorting().key === "cum" ? "cum" : "flat", ...rowParams() }, renderTop);
        return timeline.update(outdated);
      },
    };
  },
};
