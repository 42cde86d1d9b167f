// Chooses the service, labels, metric and span of time.
import { forgetCatalog, knownLabels, knownServices } from "./catalog.js";
import { Choice, plainChoices, switchField, textField } from "./controls.js";
import { assign, fill, html } from "./dom.js";
import { METRICS } from "./metrics.js";
import { change, equalTo, get, getAll, linkTo, pick } from "./state.js";

/** @typedef {"service" | "labels" | "metric" | "time" | "stacks"} Control */

const SPANS = Object.entries({
  "": "All time",
  "1h": "Last hour",
  "6h": "Last 6 hours",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
});
/** The parameters that links set, and that have no field. */
const NARROWING = ["host", "process", "profile"];
const MAX_SUGGESTIONS = 500;

/**
 * @param {string} text
 * @param {import("./state.js").Values} without
 */
function chip(text, without) {
  const remove = html("button", { class: "link", "aria-label": `Remove ${text}`, onclick: () => change(without) }, "×");
  return html("span", { class: "chip" }, html("span", {}, text), remove);
}

export class Toolbar {
  #service = new Choice("Service", (service) => {
    location.hash = linkTo({ view: get("view"), service, ...pick(["from", "to", "since", "until"]) });
  });
  #metric = new Choice("Metric", (metric) => change({ metric }));
  #span = new Choice("Time", (from) => change({ from, to: null, since: null, until: null, profile: null }));
  #chips = html("span", { class: "chips" });
  #suggestions = html("datalist", { id: "label-values" });
  #match = html("input", { list: "label-values", placeholder: "key=value", title: "Or with != =~ !~", size: 12 });
  /** @type {Record<Control, HTMLElement>} */
  #parts = {
    service: this.#service.element,
    metric: this.#metric.element,
    time: this.#span.element,
    labels: html("span", { class: "chips" }, html("label", {}, "Labels", this.#match), this.#chips, this.#suggestions),
    stacks: html(
      "span",
      { class: "fields" },
      textField("Focus", "focus", { size: 9, placeholder: "pattern", title: "Keep only the stacks that match" }),
      textField("Ignore", "ignore", { size: 9, placeholder: "pattern", title: "Drop the stacks that match" }),
      switchField("Show std:: frames", "std", { zoom: null }),
    ),
  };
  element = html("div", { class: "toolbar", role: "group", "aria-label": "Selection" }, Object.values(this.#parts));

  constructor() {
    assign(this.#match, { onchange: () => this.#addMatch() });
    assign(this.#service.element, { onfocusin: () => (forgetCatalog(), this.#offerServices()) });
  }

  /** @param {Control[]} controls */
  async update(controls) {
    this.element.hidden = controls.length === 0;
    for (const [name, part] of Object.entries(this.#parts)) part.hidden = !controls.some((shown) => shown === name);
    if (this.element.hidden) return;
    const where = getAll("where");
    const chips = where.map((match) => chip(match, { where: where.filter((other) => other !== match) }));
    const narrowing = NARROWING.filter(get).map((name) => chip(`${name} ${get(name)}`, { [name]: null }));
    fill(this.#chips, chips, narrowing);
    this.#span.offer(SPANS, get("to") ? "Zoomed in" : get("from"));
    await Promise.all([this.#offerServices(), this.#offerLabels()]);
  }

  #addMatch() {
    const match = this.#match.value.trim();
    this.#match.value = "";
    if (match) change({ where: [...new Set([...getAll("where"), match])] });
  }

  async #offerServices() {
    const services = await knownServices();
    const chosen = services.filter(({ service }) => !get("service") || service === get("service"));
    const available = chosen.flatMap(({ metrics }) => metrics);
    const metrics = METRICS.filter(([name]) => available.length === 0 || available.includes(name));
    this.#service.offer(
      [["", "All services"], ...plainChoices(services.map(({ service }) => service))],
      get("service"),
    );
    this.#metric.offer(metrics, get("metric") || metrics[0][0]);
  }

  async #offerLabels() {
    const matches = (await knownLabels()).flatMap(({ key, values }) => values.map(({ value }) => equalTo(key, value)));
    fill(
      this.#suggestions,
      matches.slice(0, MAX_SUGGESTIONS).map((value) => html("option", { value })),
    );
  }
}
