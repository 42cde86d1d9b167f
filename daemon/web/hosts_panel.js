// Hosts by memory, with how many of their processes run and how many have vanished.
import { html } from "./dom.js";
import { counted, formatCount } from "./format.js";
import { describeTime, metricTitle } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { change } from "./state.js";
import { amountCell, restOfRows, rowLimit, table } from "./table.js";

/** @typedef {{name: string, flat: number}} Host */
/** @typedef {{rows: Host[], row_count: number, total: number, selection: import("./catalog.js").Coverage}} TopAnswer */
/** @typedef {{processes: import("./process.js").Process[], row_count: number}} ProcessesAnswer */

const MAX_ROWS = 20;
/** Of more processes in one state, none are counted. */
const MAX_COUNTED = "2000";

/** @param {Host} host */
function nameCell({ name }) {
  const attributes = { class: "link", title: "Select only this", "data-key": name };
  return name ? html("button", { ...attributes, onclick: () => change({ host: name }) }, name) : "not known";
}

/**
 * @param {string} host
 * @param {ProcessesAnswer} answer of one state
 * @param {string} style
 */
function countBadge(host, { processes, row_count: all }, style) {
  const count = processes.length < all ? 0 : processes.filter((process) => (process.host ?? "") === host).length;
  return count > 0 && html("span", { class: `badge ${style}` }, `${formatCount(count)} ${processes[0].state}`);
}

export class HostsPanel extends Panel {
  /** @param {AbortSignal} closed */
  constructor(closed) {
    super("Hosts", closed);
    this.warns = false;
  }

  /**
   * @param {import("./state.js").Values} selection
   * @param {string} metric
   */
  update(selection, metric) {
    /** @type {import("./panel.js").Question[]} */
    const questions = [
      ["top", { ...selection, metric, by: "host", limit: rowLimit(MAX_ROWS) }],
      ["processes", { ...selection, state: "running", limit: MAX_COUNTED }],
      ["processes", { ...selection, state: "vanished", limit: MAX_COUNTED }],
    ];
    this.loadAll(questions, ([/** @type {TopAnswer} */ top, running, vanished]) => {
      if (top.rows.length === 0) return emptyState("No host holds any of this memory");
      this.subtitle.textContent = `${counted(top.row_count, "host")}, ${describeTime(metric, top.selection)}`;
      /** @type {import("./table.js").Column<Host>[]} */
      const columns = [
        { title: "Host", kind: "wide", cell: nameCell },
        {
          title: "Processes",
          cell: ({ name }) => [countBadge(name, running, "cool"), countBadge(name, vanished, "warning")],
        },
        { title: metricTitle(metric), kind: "number", cell: ({ flat }) => amountCell(flat, "bytes", top.total) },
      ];
      return [table(columns, top.rows), restOfRows(top.rows.length, top.row_count)];
    });
  }
}
