// Two ranges of time, or two values of a label, as a differential flame graph and a table of changes.
import { knownLabels } from "./catalog.js";
import { Choice, plainChoices } from "./controls.js";
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { FlamePanel } from "./flame_panel.js";
import { formatChange, formatGrowth, formatValue } from "./format.js";
import { functionTable, sorting } from "./function_table.js";
import { Panel, emptyState } from "./panel.js";
import { change, get, getAll, keyOf, overriding, pick, stackSelection } from "./state.js";
import { TimelinePanel } from "./timeline_panel.js";

/** @typedef {import("./function_table.js").FunctionRow & Record<"change" | "cum_change" | "cum" | "base_cum", number>} Row */
/** @typedef {{unit: string, total: number, base_total: number, change: number, rows: Row[]}} DiffAnswer */

const BASE = ["base-where", "base-since", "base-until"];
const PER = Object.entries({ "": "nothing", process: "processes", hour: "hours" });
const MAX_ROWS = 300;

/** Chooses a label, and the two values of it to compare. */
class LabelPair {
  #key = new Choice("Compare", (key) => this.#chooseKey(key));
  #base = new Choice("from", (value) => change({ "base-where": `${this.#chosenKey}=${value}` }));
  #compared = new Choice("to", (value) =>
    change({ where: overriding(getAll("where"), [`${this.#chosenKey}=${value}`]) }),
  );
  elements = [this.#key.element, this.#base.element, this.#compared.element];

  get #chosenKey() {
    return keyOf(get("base-where"));
  }

  /** @param {string} key */
  async #valuesOf(key) {
    const values = (await knownLabels()).find((label) => label.key === key)?.values ?? [];
    return values.map(({ value }) => value).sort(new Intl.Collator("en", { numeric: true }).compare);
  }

  /** @param {string} key the last two of its values are taken, which for versions are the newest */
  async #chooseKey(key) {
    const [base, compared = base] = (await this.#valuesOf(key)).slice(-2).map((value) => `${key}=${value}`);
    const where = getAll("where").filter((match) => keyOf(match) !== this.#chosenKey);
    change({ "base-where": base, where: key ? overriding(where, [compared]) : where, zoom: null });
  }

  async update() {
    const key = this.#chosenKey;
    this.#base.element.hidden = this.#compared.element.hidden = !key;
    const [labels, values] = [await knownLabels(), plainChoices(await this.#valuesOf(key))];
    const valueIn = (/** @type {string} */ param) =>
      getAll(param)
        .find((match) => keyOf(match) === key)
        ?.slice(key.length + 1) ?? "any";
    this.#key.offer([["", "ranges of time"], ...plainChoices(labels.map((label) => label.key))], key);
    this.#base.offer(values, valueIn("base-where"));
    this.#compared.offer(values, valueIn("where"));
  }
}

/**
 * @param {string} title
 * @param {"change" | "cum_change"} key
 * @param {string} unit
 * @returns {import("./function_table.js").SortableColumn<Row>}
 */
function changeColumn(title, key, unit) {
  const cell = (/** @type {Row} */ row) =>
    html("span", { class: row[key] > 0 ? "more" : row[key] < 0 ? "less" : "dim" }, formatChange(row[key], unit));
  return { title, key, kind: "number", size: (row) => Math.abs(row[key]), cell };
}

/** @param {DiffAnswer} answer */
function changeTable({ rows, unit }) {
  /** @type {import("./table.js").Column<Row>} */
  const growth = { title: "%", kind: "number", cell: (row) => formatGrowth(row.cum, row.base_cum) };
  return functionTable(
    rows,
    [changeColumn("Self", "change", unit), changeColumn("Total", "cum_change", unit), growth],
    "change",
  );
}

/** @param {DiffAnswer} answer */
function totals({ total, base_total: base, change: difference, unit }) {
  return figures([
    ["Base", formatValue(base, unit)],
    ["Compared", formatValue(total, unit)],
    ["Change", formatChange(difference, unit), formatGrowth(total, base)],
  ]);
}

/** @type {import("./app.js").View} */
export const compareView = {
  title: "Compare",
  controls: ["service", "labels", "metric", "time", "std"],
  open(closed) {
    const pair = new LabelPair();
    const per = new Choice("Divide by", (unit) => change({ per: unit }));
    const timelines = [
      new TimelinePanel("Base", closed, { prefix: "base-", compact: true }),
      new TimelinePanel("Compared", closed, { compact: true }),
    ];
    const flame = new FlamePanel("Differences", closed);
    const changes = new Panel("Largest changes", closed);
    changes.warns = false;
    const update = () => {
      const asked = { ...stackSelection(), ...pick(["metric", "per", ...BASE]) };
      pair.update();
      per.offer(PER, get("per"));
      for (const timeline of timelines) timeline.update();
      if (!BASE.some(get)) {
        changes.hide();
        return flame.say(emptyState("Choose what to compare", "Drag across each timeline, or choose a label above."));
      }
      flame.update(asked);
      const sort = sorting().key === "cum_change" ? "cum" : "flat";
      changes.load("diff", { ...asked, sort, limit: `${MAX_ROWS}` }, (answer) => [totals(answer), changeTable(answer)]);
    };
    const elements = [
      html("div", { class: "toolbar inner" }, pair.elements, per.element),
      html(
        "div",
        { class: "halves" },
        timelines.map((timeline) => timeline.element),
      ),
      html("div", { class: "beside" }, flame.element, changes.element),
    ];
    return { elements, update };
  },
};
