// A flame graph whose zoom, search and picked function live in the address bar.
import { searchField, switchField } from "./controls.js";
import { FlameGraph } from "./flame_graph.js";
import { defaultMetric, describeTime } from "./metrics.js";
import { Panel, emptyState } from "./panel.js";
import { change, encode, get, pick } from "./state.js";

/** @typedef {import("./flame_model.js").FlameAnswer & {selection: Coverage, base?: Coverage}} FlameAnswer */
/** @typedef {import("./catalog.js").Coverage} Coverage */

/** Two or three pixels. Slivers cost most of the painting, and cannot be pointed at. */
const MIN_SHARE = "0.002";

export class FlamePanel extends Panel {
  #graph = new FlameGraph((zoom, name) => change({ zoom, function: name }));
  /** @type {{question: string, answer: FlameAnswer} | undefined} */ #last;

  /**
   * @param {string} title
   * @param {AbortSignal} closed
   * @param {...import("./dom.js").Child} tools
   */
  constructor(title, closed, ...tools) {
    super(title, closed, searchField(), switchField("Inverted", "inverted", { zoom: null }), ...tools);
  }

  /** @param {import("./state.js").Values} selection */
  update(selection) {
    /** @type {import("./state.js").Values} */
    const params = { ...selection, ...pick(["inverted"]) };
    const [question, zoom] = [encode(params), get("zoom")];
    // The boxes at hand zoom at once; the finer ones follow.
    if (this.#last?.question === question && this.#last.answer.nodes.some((node) => node.id === zoom))
      this.#graph.show(this.#last.answer, zoom);
    this.load("flame", { ...params, zoom, "min-share": MIN_SHARE }, (/** @type {FlameAnswer} */ answer) => {
      this.#last = { question, answer };
      // Once all processes have ended, the daemon turns to what they allocated. The rest of the page must follow.
      if (
        answer.kind === "plain" &&
        !get("metric") &&
        answer.stacks > 0 &&
        answer.metric !== defaultMetric(answer.selection.metrics)
      )
        queueMicrotask(() => change({ metric: answer.metric }, { replace: true }));
      if (answer.stacks === 0) return emptyState("Nothing to draw", "No selected stack has any of this metric.");
      if (answer.base?.profiles === 0) return emptyState("The base has no profiles", "Choose another base.");
      if (!answer.base) this.subtitle.textContent = describeTime(answer.metric, answer.selection);
      this.#graph.mark(get("search"), get("function"));
      this.#graph.show(answer, zoom);
      return this.#graph.element;
    });
  }
}
