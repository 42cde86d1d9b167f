// Two ranges of time, or two values of a label, as a differential flame graph and a table of changes.
import { coverageOf, knownLabels } from "./catalog.js";
import { Choice, plainChoices } from "./controls.js";
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { FlamePanel } from "./flame_panel.js";
import { formatChange, formatGrowth, formatValue, isGauge } from "./format.js";
import { functionTable, rowParams } from "./function_table.js";
import { defaultMetric, describeTime } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import {
  BASE,
  SELECTION,
  change,
  equalTo,
  get,
  getAll,
  keyOf,
  metricParams,
  overriding,
  pick,
  selection,
  stackSelection,
} from "./state.js";
import { TimelinePanel } from "./timeline_panel.js";
import { facts } from "./tooltip.js";

/** @typedef {"value" | "base" | "change" | "cum" | "base_cum" | "cum_change"} Member */
/** @typedef {import("./function_table.js").FunctionRow & Record<Member, number>} Row */
/** @typedef {import("./function_table.js").SortableColumn<Row>} Column */
/** @typedef {import("./catalog.js").Coverage} Coverage */
/** @typedef {import("./state.js").Values} Values */
/**
 * @typedef {object} DiffAnswer
 * @property {string} metric
 * @property {string} unit
 * @property {number} total
 * @property {number} base_total
 * @property {number} change
 * @property {Row[]} rows
 * @property {number} row_count
 * @property {Coverage} selection
 * @property {Coverage} base
 */

const PARTS = Object.entries({ "": "Self", cum: "Total, with callees" });

/** Chooses a label, and the two values of it to compare. */
class LabelPair {
  #key = new Choice("Compare", (key) => this.#chooseKey(key));
  #base = new Choice("from", (value) => change({ "base-where": equalTo(this.#chosenKey, value) }));
  #compared = new Choice("to", (value) =>
    change({ where: overriding(getAll("where"), [equalTo(this.#chosenKey, value)]) }),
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
    const [base, compared = base] = (await this.#valuesOf(key)).slice(-2).map((value) => equalTo(key, value));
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
        ?.slice(key.length + 1)
        .trim() ?? "any";
    this.#key.offer([["", "ranges of time"], ...plainChoices(labels.map((label) => label.key))], key);
    this.#base.offer(values, valueIn("base-where"));
    this.#compared.offer(values, valueIn("where"));
  }
}

/** @param {DiffAnswer} answer */
function changeTable(answer) {
  /** @type {["value" | "cum", "base" | "base_cum", "change" | "cum_change"]} */
  const [value, base, difference] = get("values") ? ["cum", "base_cum", "cum_change"] : ["value", "base", "change"];
  /** @type {(title: string, key: string, member: typeof value | typeof base) => Column} */
  const side = (title, key, member) => ({
    title,
    key,
    kind: "number",
    size: (row) => row[member],
    cell: (row) => formatValue(row[member], answer.unit),
  });
  /** @type {(row: Row, text: string) => HTMLElement} */
  const coloured = (row, text) =>
    html("span", { class: row[difference] > 0 ? "more" : row[difference] < 0 ? "less" : "dim" }, text);
  /** @type {Column[]} */
  const columns = [
    side("Base", "base", base),
    side("Compared", "value", value),
    {
      title: "Change",
      key: "change",
      kind: "number",
      size: (row) => Math.abs(row[difference]),
      cell: (row) => coloured(row, formatChange(row[difference], answer.unit)),
    },
    { title: "%", kind: "number", cell: (row) => coloured(row, formatGrowth(row[value], row[base])) },
  ];
  return functionTable(answer, columns, "change");
}

/** @param {DiffAnswer} answer */
function totals({ total, base_total: base, change: difference, unit }) {
  return figures([
    ["Base", formatValue(base, unit)],
    ["Compared", formatValue(total, unit)],
    ["Change", formatChange(difference, unit), formatGrowth(total, base)],
  ]);
}

/**
 * The span of the base's timeline, the range that is taken of it, and what that covers. A range that is picked on the
 * compared side never moves the base. The toolbar's span does, unless the base has no profile in it, as with a version
 * that has stopped.
 */
async function findBase() {
  const where = overriding(getAll("where"), getAll("base-where"));
  /** @param {Values} range */
  const cover = (range) => coverageOf({ ...pick(SELECTION), where, profile: null, ...range });
  let span = { since: get("from"), until: get("to") };
  if ((span.since || span.until) && (await cover(span))?.profiles === 0) span = { since: "", until: "" };
  const picked = { since: get("base-since"), until: get("base-until") };
  const range = picked.since || picked.until ? picked : span;
  return { span, range, coverage: await cover({ ...range, profile: get("base-profile") }) };
}

/**
 * What both sides can be divided by.
 * @param {(Coverage | undefined)[]} sides
 */
function divisors(sides) {
  const metric = get("metric") || defaultMetric(sides[0]?.metrics ?? []);
  const lasts = (/** @type {Coverage} */ side) => (side.since ?? side.first_time) !== (side.until ?? side.last_time);
  /** @type {import("./controls.js").Choices} */
  const choices = [["", "nothing"]];
  if (sides.every((side) => !side?.coarse)) choices.push(["process", "processes"]);
  if (!isGauge(metric) && sides.every((side) => side && lasts(side))) choices.push(["hour", "hours"]);
  return choices;
}

/** @type {import("./app.js").View} */
export const compareView = {
  title: "Compare",
  controls: ["service", "labels", "metric", "time", "stacks"],
  open(closed) {
    const pair = new LabelPair();
    const per = new Choice("Divide by", (unit) => change({ per: unit }));
    const part = new Choice("Values", (values) => change({ values }));
    const baseTimeline = new TimelinePanel("Base", closed, { prefix: "base-", compact: true });
    const timeline = new TimelinePanel("Compared", closed, { compact: true });
    const flame = new FlamePanel("Differences", closed);
    const changes = new Panel("Largest changes", closed, part.element);
    changes.warns = false;
    /** @param {DiffAnswer} answer */
    const renderChanges = (answer) => {
      const times = facts([
        ["Base", describeTime(answer.metric, answer.base)],
        ["Compared", describeTime(answer.metric, answer.selection)],
      ]);
      return [totals(answer), times, changeTable(answer)].flat();
    };
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      const others = [pair.update(), timeline.update(outdated)];
      const [base, compared] = await Promise.all([findBase(), coverageOf(selection())]);
      if (outdated.aborted) return;
      const choices = divisors([compared, base.coverage]);
      const divisor = choices.find(([unit]) => unit === get("per"))?.[0] ?? "";
      per.offer(choices, divisor);
      part.offer(PARTS, get("values"));
      if (BASE.some(get)) {
        const range = { "base-since": base.range.since, "base-until": base.range.until, "base-own-time": "1" };
        const asked = { ...stackSelection(), ...metricParams(), ...pick(BASE), ...range, per: divisor };
        flame.update(asked);
        changes.load("diff", { ...asked, sort: get("values") ? "cum" : "flat", ...rowParams() }, renderChanges);
      } else {
        changes.hide();
        flame.say(emptyState("Choose what to compare", "Drag across each timeline, or choose a label above."));
      }
      await Promise.all([...others, baseTimeline.update(outdated, base.span)]);
    };
    const elements = [
      html("div", { class: "toolbar inner" }, pair.elements, per.element),
      html("div", { class: "halves" }, baseTimeline.element, timeline.element),
      html("div", { class: "beside wider" }, flame.element, changes.element),
    ];
    return { elements, update };
  },
};
