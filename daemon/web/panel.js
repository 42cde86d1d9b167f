// A titled part of a view that shows the answer to one query, or that it is loading, or why it failed.
import { Mistake, ask } from "./api.js";
import { assign, fill, html } from "./dom.js";
import { encode } from "./state.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./state.js").Values} Values */

/**
 * The daemon's sentences put commands between backticks.
 * @param {string} sentence
 */
export function prose(sentence) {
  return html(
    "span",
    {},
    sentence.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part)),
  );
}

/**
 * @param {"error" | "warning"} kind
 * @param {...Child} content
 */
export function notice(kind, ...content) {
  return html("div", { class: `notice ${kind}`, role: kind === "error" ? "alert" : "note" }, ...content);
}

/**
 * @param {string} title
 * @param {...Child} content
 */
export function emptyState(title, ...content) {
  return html("div", { class: "empty" }, html("h3", {}, title), ...content);
}

export class Panel {
  #asked = "";
  #abort = new AbortController();
  /** @type {(() => void) | undefined} */ #render;
  #notes = html("div", { class: "notes" });
  #body = html("div", { class: "body" });
  #closed;
  subtitle = html("span", { class: "dim" });
  /** @type {boolean | ((warning: string) => boolean)} Which warnings to show. Of the panels on one selection, one does. */
  warns = true;
  /** @type {Panel | undefined} A panel that matters more, whose query this one's should not slow down. */
  after;
  #answered = Promise.resolve();

  /**
   * @param {string} title
   * @param {AbortSignal} closed ends its queries when the view is left
   * @param {...Child} tools
   */
  constructor(title, closed, ...tools) {
    this.#closed = closed;
    closed.addEventListener("abort", () => this.#abort.abort());
    const header = html("header", {}, html("h2", {}, title), this.subtitle, html("div", { class: "tools" }, tools));
    this.element = html(
      "section",
      { class: "panel", "aria-label": title, "aria-busy": "true" },
      header,
      this.#notes,
      this.#body,
    );
  }

  /**
   * Asks unless the question is the last one again, and then calls `render`. The old content stays meanwhile.
   * @param {string} command
   * @param {Values} params
   * @param {(answer: any) => Child | Child[]} render
   */
  load(command, params, render) {
    const question = `${command}?${encode(params)}`;
    if (question === this.#asked || this.#closed.aborted) return this.#render?.();
    this.#start(question);
    const { signal } = this.#abort;
    this.#answered = Promise.resolve(this.after && this.after.#answered)
      .then(() => ask(command, params, signal))
      .then((answer) => {
        if (signal.aborted) return;
        /** @type {string[]} */
        const warnings = answer.warnings.filter(typeof this.warns === "function" ? this.warns : () => this.warns);
        this.#finish(warnings.map((warning) => notice("warning", prose(warning))));
        this.#render = () => this.#show(render(answer));
        this.#render();
      })
      .catch((error) => {
        if (signal.aborted) return;
        this.#asked = "";
        const retry = html("button", { onclick: () => this.load(command, params, render) }, "Try again");
        this.#finish([notice("error", prose(error.message), !(error instanceof Mistake) && retry)]);
        this.#show(null);
      });
  }

  /**
   * Shows content that needs no query.
   * @param {Child} content
   */
  say(content) {
    this.#start("");
    this.#finish([]);
    this.#show(content);
  }

  /** Takes the panel off the screen until the next load. */
  hide() {
    this.say(null);
    this.element.hidden = true;
  }

  /** @param {Error} error of something that the reader did in this panel */
  complain(error) {
    fill(this.#notes, notice("error", error.message));
  }

  /** @param {string} question */
  #start(question) {
    this.#abort.abort();
    this.#abort = new AbortController();
    this.#asked = question;
    this.#render = undefined;
    assign(this.element, { "aria-busy": "true", hidden: false });
  }

  /** @param {Child[]} notes */
  #finish(notes) {
    assign(this.element, { "aria-busy": null });
    fill(this.#notes, notes);
    fill(this.subtitle);
  }

  /** @param {Child | Child[]} content */
  #show(content) {
    if (content === this.#body.firstChild) return;
    // A table that is made anew keeps its place, and the keyboard keeps its button.
    const key = this.#body.querySelector(":focus")?.getAttribute("data-key");
    const scrolled = this.#body.lastElementChild?.scrollTop ?? 0;
    fill(this.#body, content);
    this.#body.lastElementChild?.scrollTo(0, scrolled);
    if (key) [...this.#body.querySelectorAll("button")].find((button) => button.dataset.key === key)?.focus();
  }
}
