// The answer of the query `flame` as a tree with widths.
import { shortName } from "./format.js";

/** @typedef {import("./format.js").Frame} Frame */
/**
 * @typedef {object} FlameNode
 * @property {string} id
 * @property {number | null} parent
 * @property {number | null} frame
 * @property {number} value
 * @property {number} self
 * @property {number} [base]
 * @property {number} [cold]
 */
/**
 * @typedef {object} FlameAnswer
 * @property {"plain" | "diff" | "cold"} kind
 * @property {string} metric
 * @property {string} unit
 * @property {boolean} inverted
 * @property {number} stacks
 * @property {number} zoom
 * @property {Frame[]} frames
 * @property {FlameNode[]} nodes
 */
/**
 * @typedef {object} Box
 * @property {FlameNode} node
 * @property {Frame} frame
 * @property {string} name the short form of its function
 * @property {Box | null} parent
 * @property {Box[]} children
 * @property {number} depth
 * @property {number} start
 * @property {number} width in the metric's unit, like start
 */

/** @type {Frame} */
const ROOT_FRAME = { function: "all", file: "", line: 0, module: "", inlined: false };

/**
 * The root comes first, and each box after its parent.
 * @param {FlameAnswer} answer
 */
export function buildBoxes(answer) {
  /** @type {Box[]} */
  const boxes = [];
  const names = answer.frames.map((frame) => shortName(frame.function));
  for (const node of answer.nodes) {
    const parent = node.parent === null ? null : boxes[node.parent];
    const before = parent?.children.at(-1);
    /** @type {Box} */
    const box = {
      node,
      frame: node.frame === null ? ROOT_FRAME : answer.frames[node.frame],
      name: node.frame === null ? ROOT_FRAME.function : names[node.frame],
      parent,
      children: [],
      depth: parent ? parent.depth + 1 : 0,
      start: before ? before.start + before.width : (parent?.start ?? 0),
      width: node.value + (node.base ?? 0),
    };
    parent?.children.push(box);
    boxes.push(box);
  }
  return boxes;
}

/**
 * The part of the box's value that lies in callees too narrow to have been sent.
 * @param {Box} box
 */
export function trimmedValue(box) {
  const rest = box.children.reduce((left, child) => left - child.node.value, box.node.value - box.node.self);
  return rest > box.node.value * Number.EPSILON * box.children.length ? rest : 0;
}

/**
 * The value of the stacks under `top` that pass through a match, each counted once. It is not `exact` if boxes that
 * were left out could hold more.
 * @param {Box} top
 * @param {(frame: Frame) => boolean} matches
 */
export function sumMatches(top, matches) {
  const sum = { value: 0, exact: true };
  const waiting = [top];
  for (let box; (box = waiting.pop());) {
    if (box.parent && matches(box.frame)) {
      sum.value += box.node.value;
    } else {
      sum.exact &&= trimmedValue(box) === 0;
      waiting.push(...box.children);
    }
  }
  return sum;
}

/**
 * Finds the text in a function's name or file, whatever its case.
 * @param {string} search
 * @returns {(name: string, file?: string) => boolean}
 */
export function searchFor(search) {
  const wanted = search.trim().toLowerCase();
  return (name, file = "") => name.toLowerCase().includes(wanted) || file.toLowerCase().includes(wanted);
}
