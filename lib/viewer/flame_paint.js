// How each kind of flame graph colours and explains a box. Blue against orange is told apart with any colour vision.
import { html } from "./dom.js";
import { trimmedValue } from "./flame_model.js";
import { formatChange, formatGrowth, formatPlace, formatShare, formatValue } from "./format.js";
import { facts } from "./tooltip.js";

/** @typedef {import("./flame_model.js").Box} Box */
/** @typedef {import("./flame_model.js").FlameAnswer} FlameAnswer */

const LIBRARY_NAME = /^(?:std::|__gnu_cxx::|__libc_|_start$|runtime\.)|\+0x[0-9a-f]+$/;
const SHADES = 6;

/** @param {string} name */
function shadeOf(name) {
  let hash = 0;
  for (let i = 0; i < Math.min(name.length, 64); i++) hash = (Math.imul(hash, 31) + name.charCodeAt(i)) >>> 0;
  return hash % SHADES;
}

/**
 * The box's class, and how much of its colour it gets, from 0 to 1.
 * @param {Box} box
 * @param {FlameAnswer["kind"]} kind
 * @returns {[string, number]}
 */
export function paintOf({ node, parent, name }, kind) {
  if (kind === "cold") return ["split", (node.cold ?? 0) / node.value];
  if (kind === "diff") {
    const base = node.base ?? 0;
    // The root makes modest changes show, which are the usual ones.
    return [node.value > base ? "grew" : "shrank", Math.sqrt(Math.abs(node.value - base) / Math.max(node.value, base))];
  }
  return [!parent || LIBRARY_NAME.test(name) ? "library" : `shade-${shadeOf(name)}`, 1];
}

/** @param {FlameAnswer["kind"]} kind */
export function flameLegend(kind) {
  const keys = {
    plain: { "shade-1": "program", library: "runtime or unnamed" },
    diff: { grew: "grew", library: "unchanged", shrank: "shrank" },
    cold: { shrank: "cold", warm: "not cold" },
  }[kind];
  return Object.entries({ ...keys, "library inlined": "inlined" }).map(([style, text]) =>
    html("span", { class: "key" }, html("i", { class: `swatch ${style}` }), text),
  );
}

/**
 * @param {Box} box
 * @param {FlameAnswer} answer
 */
export function describeBox(box, { kind, unit, nodes, inverted }) {
  const { value, self, base = 0, cold = 0 } = box.node;
  /** @type {(part: number, whole?: number) => string} */
  const withShare = (part, whole = nodes[0].value) => `${formatValue(part, unit)} (${formatShare(part, whole)})`;
  /** @type {[string, string][]} */
  const rows = [[kind === "diff" ? "Compared" : "Total", withShare(value)]];
  if (kind === "diff") {
    rows.unshift(["Base", withShare(base, nodes[0].base)]);
    rows.push(["Change", `${formatChange(value - base, unit)} (${formatGrowth(value, base)})`]);
  } else if (!inverted) {
    rows.push(["Self", withShare(self)]);
  }
  if (kind === "cold") rows.push(["Cold", withShare(cold, value)]);
  if (trimmedValue(box)) rows.push(["Too narrow to draw", withShare(trimmedValue(box))]);
  const where = [formatPlace(box.frame), box.frame.module, box.frame.inlined && "inlined"].filter(Boolean);
  return [
    html("div", { class: "name" }, box.frame.function),
    html("div", { class: "dim" }, where.join(" · ")),
    facts(rows),
  ];
}
