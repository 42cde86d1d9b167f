// Draws a flame graph of Pyroscope's query service with Grafana's own package, and prints what was painted:
//
//     node grafana_flame_graph.js PACKAGE_FOLDER < FLAMEGRAPH.json
//
// The package's dependencies are Grafana's whole interface, hundreds of megabytes that play no part in the layout. So
// its code is run with stand-ins for them, and with a canvas that records.
import { readFileSync } from "node:fs";
import { join } from "node:path";

const WIDTH = 1000;

/** @typedef {{ label: string, start: number, end: number, sides: number[][], children: Box[] }} Box */

/**
 * As in Grafana's data source, a box belongs to the one in the level above that it lies under.
 * @param {{ names: string[], levels: { values: string[] }[] }} graph
 * @param {number} sideCount
 */
function readTree(graph, sideCount) {
  /** @type {Box[][]} */
  const levels = [];
  for (const level of graph.levels) {
    const numbers = level.values.map(Number);
    /** @type {Box[]} */
    const boxes = [];
    while (numbers.length) {
      const sides = Array.from({ length: sideCount }, () => numbers.splice(0, 3));
      const start = sides.reduce((at, [gap]) => at + gap, boxes.at(-1)?.end ?? 0);
      const end = sides.reduce((at, [, total]) => at + total, start);
      const box = { label: graph.names[numbers.splice(0, 1)[0]], start, end, sides, children: [] };
      const parent = levels.at(-1)?.find((above) => above.start <= start && end <= above.end);
      if (levels.length && !parent) throw new Error(`${box.label} lies under no box`);
      parent?.children.push(box);
      boxes.push(box);
    }
    levels.push(boxes);
  }
  return levels[0][0];
}

/**
 * @param {Box} box
 * @returns {Record<string, string | number>[]}
 */
function nestedSet(box, level = 0) {
  const [[, value, self], right] = box.sides;
  const row = { level, label: box.label, value, self, ...(right && { valueRight: right[1], selfRight: right[2] }) };
  return [row, ...box.children.flatMap((child) => nestedSet(child, level + 1))];
}

/** Has every member, and gives itself when called. @type {any} */
const anything = new Proxy(function () {}, {
  get: (_, name) => (name === Symbol.toPrimitive ? () => "" : anything),
  apply: () => anything,
});

/** @param {object} members */
const standIn = (members) => new Proxy(members, { get: (own, name) => Reflect.get(own, name) ?? anything });

/** @type {{ x: number, y: number, width: number, text?: string }[]} */
const painted = [];
const canvas = standIn({
  rect: (/** @type {number} */ x, /** @type {number} */ y, /** @type {number} */ width) =>
    painted.push({ x, y, width }),
  fillText: (/** @type {string} */ text) => (painted[painted.length - 1].text = text),
  measureText: () => ({ width: 0 }),
});

/** @param {() => unknown} compute */
const atOnce = (compute) => compute();
/** @type {Record<string, object>} */
const modules = {
  react: { useMemo: atOnce, useEffect: atOnce, useCallback: (/** @type {unknown} */ f) => f, useState: () => [canvas] },
  "@grafana/data": {
    FieldType: { number: "number", string: "string", enum: "enum" },
    getDisplayProcessor: () => (/** @type {number} */ value) => ({ text: `${value}` }),
  },
};
const source = readFileSync(join(process.argv[2], "dist", "index.js"), "utf8");
const { FlameGraphDataContainer, useFlameRender } = new Function(
  ...["require", "exports", "window", "Path2D"],
  `${source}\nreturn { FlameGraphDataContainer, useFlameRender };`,
)(
  (/** @type {string} */ name) => (name in modules ? standIn(modules[name]) : anything),
  {},
  { devicePixelRatio: 1 },
  class {
    rect() {}
  },
);

const graph = JSON.parse(readFileSync(0, "utf8"));
const rows = nestedSet(readTree(graph, "leftTicks" in graph ? 2 : 1));
const fields = Object.entries(rows[0]).map(([name, first]) => ({
  name,
  type: typeof first,
  config: {},
  values: rows.map((row) => row[name]),
}));
const data = new FlameGraphDataContainer({ fields, length: rows.length }, { collapsing: false });
const [[root]] = data.getLevels();
useFlameRender({
  canvasRef: {},
  data,
  root,
  direction: "children",
  wrapperWidth: WIDTH,
  rangeMin: 0,
  rangeMax: 1,
  totalViewTicks: root.value,
  totalColorTicks: root.value,
  collapsedMap: data.getCollapsedMap(),
});
console.log(JSON.stringify(painted));
