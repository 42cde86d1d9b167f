// A timeline, the flame graph of the picked range, and its top functions.
import { downloadButton, textField } from "./controls.js";
import { html } from "./dom.js";
import { FlamePanel } from "./flame_panel.js";
import { counted, formatCount, formatValue } from "./format.js";
import { functionTable, sorting } from "./function_table.js";
import { Panel } from "./panel.js";
import { pick, stackSelection } from "./state.js";
import { shareBar } from "./table.js";
import { TimelinePanel } from "./timeline_panel.js";

/** @typedef {import("./function_table.js").FunctionRow & {flat: number, cum: number}} TopRow */
/** @typedef {{unit: string, total: number, row_count: number, rows: TopRow[]}} TopAnswer */

const MAX_ROWS = 300;

function asked() {
  return { ...stackSelection(), ...pick(["metric", "focus", "ignore"]) };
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
  controls: ["service", "labels", "metric", "time", "std"],
  open(closed) {
    /** @type {(format: string, also?: import("./state.js").Values) => HTMLElement} */
    const save = (format, also) =>
      downloadButton(
        format,
        "export",
        () => ({ ...asked(), format, ...also }),
        (error) => flame.complain(error),
      );
    const focus = textField("Focus", "focus", {
      size: 12,
      placeholder: "pattern",
      title: "Keep the stacks that match",
    });
    const timeline = new TimelinePanel("Timeline", closed);
    const flame = new FlamePanel("Flame graph", closed, focus, save("pprof", { "skip-std": null }), save("html"));
    const top = new Panel("Top functions", closed);
    top.warns = false;
    top.after = flame;
    /** @param {TopAnswer} answer */
    const renderTop = (answer) => {
      const part = answer.rows.length < answer.row_count ? `the largest ${formatCount(answer.rows.length)} of ` : "";
      top.subtitle.textContent = part + counted(answer.row_count, "function");
      const columns = [amountColumn("Self", "flat", answer), amountColumn("Total", "cum", answer)];
      return functionTable(answer.rows, columns, "flat");
    };
    return {
      elements: [timeline.element, html("div", { class: "beside" }, flame.element, top.element)],
      update() {
        timeline.update();
        flame.update(asked());
        top.load(
          "top",
          { ...asked(), sort: sorting().key === "cum" ? "cum" : "flat", limit: `${MAX_ROWS}` },
          renderTop,
        );
      },
    };
  },
};
