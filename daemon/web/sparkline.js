// Lines through values, and the small chart that is nothing else.
import { svg } from "./dom.js";

/**
 * The paths of a line and of the area under it. A point without neighbours becomes a dot.
 * @param {([number, number] | null)[]} points null leaves a gap
 * @param {number} floor
 */
export function linePaths(points, floor) {
  const paths = { line: "", area: "", dots: "" };
  points.forEach((point, index) => {
    if (!point) return;
    const [x, y] = point.map((value) => value.toFixed(1));
    const [starts, ends] = [!points[index - 1], !points[index + 1]];
    paths.line += `${starts ? "M" : "L"}${x} ${y}`;
    paths.area += `${starts ? `M${x} ${floor}` : ""}L${x} ${y}${ends ? `V${floor}Z` : ""}`;
    if (starts && ends) paths.dots += `M${x} ${y}h0`;
  });
  return Object.entries(paths).map(([name, d]) => svg("path", { class: name, d }));
}

/** @param {(number | null)[]} values */
export function sparkline(values) {
  const [width, height, margin] = [200, 34, 4];
  const high = Math.max(...values.map((value) => value ?? 0)) || 1;
  const x = (/** @type {number} */ index) => (values.length > 1 ? index / (values.length - 1) : 0.5);
  const points = values.map((value, index) =>
    value === null
      ? null
      : /** @type {[number, number]} */ ([
          margin + x(index) * (width - 2 * margin),
          margin + (1 - value / high) * (height - 2 * margin),
        ]),
  );
  const attributes = { class: "sparkline series series-0", width, height, role: "img", "aria-label": "Trend" };
  return svg("svg", attributes, linePaths(points, height - margin));
}
