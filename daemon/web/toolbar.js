// Chooses the service, labels, metric and span of time.
import { knownLabels, knownServices } from "./catalog.js";
import { Choice, plainChoices, switchField } from "./controls.js";
import { assign, fill, html } from "./dom.js";
import { change, get, getAll, linkTo, pick } from "./state.js";

/** @typedef {"service" | "labels" | "metric" | "time" | "std"} Control */

/** Those that add up, as a flame graph needs. The default is the first that the data has. */
const METRICS = Object.entries({
  inuse_bytes: "Bytes in use",
  alloc_bytes: "Bytes allocated",
  inuse_objects: "Objects in use",
  alloc_objects: "Objects allocated",
  accesses: "Accesses",
  cold_bytes: "Cold bytes",
});
const SPANS = Object.entries({
  "": "All time",
  "1h": "Last hour",
  "6h": "Last 6 hours",
  "24h": "Last 24 hours",
  "7d": "Last 7 days",
  "30d": "Last 30 days",
});
const MAX_SUGGESTIONS = 500;

/** @param {string} metric */
export function metricTitle(metric) {
  return METRICS.find(([name]) => name === metric)?.[1] ?? metric;
}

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
  #span = new Choice("Time", (from) => change({ from, to: null, since: null, until: null }));
  #chips = html("span", { class: "chips" });
  #suggestions = html("datalist", { id: "label-values" });
  #match = html("input", { list: "label-values", placeholder: "key=value, or != =~ !~", size: 26 });
  /** @type {Record<Control, HTMLElement>} */
  #parts = {
    service: this.#service.element,
    metric: this.#metric.element,
    time: this.#span.element,
    std: switchField("Show std:: frames", "std", { zoom: null }),
    labels: html("span", { class: "chips" }, html("label", {}, "Labels", this.#match), this.#chips, this.#suggestions),
  };
  element = html("div", { class: "toolbar", role: "group", "aria-label": "Selection" }, Object.values(this.#parts));

  constructor() {
    assign(this.#match, { onchange: () => this.#addMatch() });
  }

  /** @param {Control[]} controls */
  update(controls) {
    this.element.hidden = controls.length === 0;
    for (const [name, part] of Object.entries(this.#parts)) part.hidden = !controls.some((shown) => shown === name);
    if (this.element.hidden) return;
    const [where, process] = [getAll("where"), get("process")];
    const chips = where.map((match) => chip(match, { where: where.filter((other) => other !== match) }));
    fill(this.#chips, chips, process && chip(`process ${process}`, { process: null }));
    this.#span.offer(SPANS, get("to") ? "Zoomed in" : get("from"));
    this.#offerServices();
    this.#offerLabels();
  }

  #addMatch() {
    const match = this.#match.value.trim();
    this.#match.value = "";
    if (match) change({ where: [...new Set([...getAll("where"), match])] });
  }

  async #offerServices() {
    const services = await knownServices();
    const chosen = services.filter(({ service }) => !get("service") || service === get("service"));
    const metrics = METRICS.filter(([name]) => chosen.some((service) => service.metrics.includes(name)));
    this.#service.offer(
      [["", "All services"], ...plainChoices(services.map(({ service }) => service))],
      get("service"),
    );
    this.#metric.offer(metrics, get("metric") || (metrics[0]?.[0] ?? ""));
  }

  async #offerLabels() {
    const matches = (await knownLabels()).flatMap(({ key, values }) => values.map(({ value }) => `${key}=${value}`));
    fill(
      this.#suggestions,
      matches.slice(0, MAX_SUGGESTIONS).map((value) => html("option", { value })),
    );
  }
}
