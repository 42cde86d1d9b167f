// A titled part of a view that shows the answer to one query, or that it is loading, or why it failed.
import { Mistake, ask } from "./api.js";
import { assign, fill, html } from "./dom.js";
import { encode } from "./state.js";
import { sentence } from "./wording.js";

/** @typedef {import("./dom.js").Child} Child */
/** @typedef {import("./state.js").Values} Values */
/** @typedef {[command: string, params: Values]} Question */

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

/** The panels of a view mostly fail together, and the first of them says why. */
function showEachErrorOnce() {
  const said = new Set();
  for (const error of document.querySelectorAll(".notes .error")) {
    error.toggleAttribute("hidden", said.has(error.textContent));
    said.add(error.textContent);
  }
}

export class Panel {
  #asked = "";
  #abort = new AbortController();
  /** @type {any[] | undefined} */ #answers;
  /** @type {(answers: any[]) => Child | Child[]} */ #render = () => null;
  #notes = html("div", { class: "notes" });
  #body = html("div", { class: "body" });
  #closed;
  subtitle = html("span", { class: "dim" });
  /** @type {boolean | ((answer: any) => boolean)} Whether to show warnings. Of the panels on one selection, one does. */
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
   * Asks unless the question is the last one again, and then calls `render`. The old content stays meanwhile, and
   * also beside a mistake in the question, where it helps to correct it.
   * @param {string} command
   * @param {Values} params
   * @param {(answer: any) => Child | Child[]} render
   */
  load(command, params, render) {
    this.loadAll([[command, params]], ([answer]) => render(answer));
  }

  /**
   * The same with several questions, of which the first gives the warnings.
   * @param {Question[]} questions
   * @param {(answers: any[]) => Child | Child[]} render
   */
  loadAll(questions, render) {
    const question = questions.map(([command, params]) => `${command}?${encode(params)}`).join(" ");
    this.#render = render;
    if (question === this.#asked || this.#closed.aborted) return this.#showAnswer();
    this.#start(question);
    const { signal } = this.#abort;
    this.#answered = Promise.resolve(this.after && this.after.#answered)
      .then(() => Promise.all(questions.map(([command, params]) => ask(command, params, signal))))
      .then((answers) => {
        if (signal.aborted) return;
        const [answer] = answers;
        /** @type {string[]} */
        const warnings = (typeof this.warns === "function" ? this.warns(answer) : this.warns) ? answer.warnings : [];
        this.#finish(warnings.map((warning) => notice("warning", sentence(warning))));
        this.#answers = answers;
        this.#showAnswer();
      })
      .catch((error) => {
        if (signal.aborted) return;
        this.#asked = "";
        const isMistake = error instanceof Mistake;
        const retry = html("button", { onclick: () => dispatchEvent(new Event("refresh")) }, "Try again");
        this.#finish([notice("error", sentence(error.message), !isMistake && retry)], isMistake);
        if (!isMistake) this.#show(null);
      });
  }

  /**
   * Shows content that needs no query.
   * @param {Child | Child[]} content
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
    fill(this.#notes, notice("error", sentence(error.message)));
  }

  /** @param {string} question */
  #start(question) {
    this.#abort.abort();
    this.#abort = new AbortController();
    this.#asked = question;
    this.#answers = undefined;
    assign(this.element, { "aria-busy": "true", hidden: false });
  }

  /**
   * @param {Child[]} notes
   * @param {boolean} outdated the content answers an earlier question
   */
  #finish(notes, outdated = false) {
    assign(this.element, { "aria-busy": null });
    this.#body.classList.toggle("outdated", outdated);
    fill(this.#notes, notes);
    fill(this.subtitle);
    showEachErrorOnce();
  }

  #showAnswer() {
    if (this.#answers) this.#show(this.#render(this.#answers));
  }

  /** @param {Child | Child[]} content */
  #show(content) {
    if (content === this.#body.firstChild) return;
    // A table that is made anew keeps its place, and the keyboard keeps its button.
    const key = this.#body.querySelector(":focus")?.getAttribute("data-key");
    const scrolled = this.#body.querySelector(".table")?.scrollTop ?? 0;
    fill(this.#body, content);
    this.#body.querySelector(".table")?.scrollTo(0, scrolled);
    if (key) /** @type {HTMLElement | null} */ (this.#body.querySelector(`[data-key="${CSS.escape(key)}"]`))?.focus();
  }
}
