// Form controls that each show and change one parameter of the address bar.
import { download } from "./api.js";
import { assign, fill, html } from "./dom.js";
import { change, get } from "./state.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {import("./dom.js").Attributes} Attributes */
/** @typedef {[value: string, text: string][]} Choices */

/**
 * Brings every such control up to date, as after Back.
 * @param {ParentNode} root
 */
export function syncControls(root) {
  for (const input of root.querySelectorAll("input")) {
    const value = input.dataset.param && get(input.dataset.param);
    // What is being typed stays, unless the parameter itself has changed.
    if (value === undefined || value === input.dataset.synced) continue;
    input.dataset.synced = value;
    if (input.type === "checkbox") input.checked = value !== "";
    else if (input.value.trim() !== value) input.value = value;
  }
}

/**
 * @param {string} label
 * @param {string} param
 * @param {Attributes} attributes
 * @param {(text: string) => Values} changes what the typed text means
 */
export function textField(label, param, attributes = {}, changes = (text) => ({ [param]: text })) {
  const input = html("input", { "data-param": param, spellcheck: "false", autocomplete: "off", ...attributes });
  assign(input, { onchange: () => change(changes(input.value.trim())) });
  return html("label", {}, label, input);
}

export function searchField() {
  const input = html("input", {
    type: "search",
    "data-param": "search",
    placeholder: "Search  /",
    "aria-label": "Search",
  });
  return assign(input, { oninput: () => change({ search: input.value.trim() }, { replace: true }) });
}

/**
 * @param {string} label
 * @param {string} param
 * @param {Values} also what changes with it
 */
export function switchField(label, param, also = {}) {
  const input = html("input", { type: "checkbox", "data-param": param });
  assign(input, { onchange: () => change({ [param]: input.checked ? "1" : null, ...also }) });
  return html("label", {}, input, label);
}

export class Choice {
  /** @type {HTMLSelectElement} */ #select;
  #offered = "";

  /**
   * @param {string} label
   * @param {(value: string) => void} onChoose
   */
  constructor(label, onChoose) {
    this.#select = html("select", { "aria-label": label, onchange: () => onChoose(this.#select.value) });
    this.element = html("label", {}, label, this.#select);
  }

  /**
   * A value that a link brought is shown even if it is none of the choices.
   * @param {Choices} choices
   * @param {string} value
   */
  offer(choices, value) {
    const all = choices.some((choice) => choice[0] === value) ? choices : [...choices, [value, value]];
    if (JSON.stringify(all) !== this.#offered)
      fill(
        this.#select,
        all.map((choice) => html("option", { value: choice[0] }, choice[1])),
      );
    this.#offered = JSON.stringify(all);
    this.#select.value = value;
  }
}

/**
 * @param {string[]} values
 * @returns {Choices}
 */
export function plainChoices(values) {
  return values.map((value) => [value, value]);
}

/**
 * @param {string} label
 * @param {string} command
 * @param {() => Values} params
 * @param {(error: Error) => void} onError
 */
export function downloadButton(label, command, params, onError) {
  const button = html("button", { "aria-label": `Download ${label}` }, `↓ ${label}`);
  const save = async () => {
    button.disabled = true;
    await download(command, params()).catch(onError);
    button.disabled = false;
  };
  return assign(button, { onclick: save });
}
