// The one tooltip of a page.
import { assign, fill, html } from "./dom.js";

/** @typedef {import("./dom.js").Child} Child */

const TOOLTIP_GAP = 14;
const tooltip = html("div", { class: "tooltip", role: "status", hidden: true });

/**
 * @param {{clientX: number, clientY: number}} at
 * @param {...(Child | Child[])} content
 */
export function showTooltip({ clientX, clientY }, ...content) {
  if (!tooltip.isConnected) document.body.append(tooltip);
  fill(tooltip, ...content);
  assign(tooltip, { hidden: false, "--x": "0px", "--y": "0px" });
  const { width, height } = tooltip.getBoundingClientRect();
  const x = Math.min(clientX + TOOLTIP_GAP, document.documentElement.clientWidth - width - TOOLTIP_GAP);
  const y = clientY + TOOLTIP_GAP + height < innerHeight ? clientY + TOOLTIP_GAP : clientY - TOOLTIP_GAP - height;
  assign(tooltip, { "--x": `${Math.max(0, x)}px`, "--y": `${Math.max(0, y)}px` });
}

export function hideTooltip() {
  tooltip.hidden = true;
}

/** @param {[Child, Child][]} rows names and values */
export function facts(rows) {
  return html(
    "dl",
    { class: "facts" },
    rows.flatMap(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]),
  );
}
