// Why a profile would match nothing or lack names: the findings of `doctor`, and the binaries that are missing.
import { html } from "./dom.js";
import { counted, formatBytes, formatShare } from "./format.js";
import { Panel, emptyState } from "./panel.js";
import { selection } from "./state.js";
import { amountCell, table } from "./table.js";
import { prose } from "./wording.js";

/** @typedef {{severity: string, title: string, detail: string, fix: string, bytes: number, total_bytes: number}} Finding */
/** @typedef {{name: string, build_id: string | null, path: string, symbols: string, problem: string, bytes: number}} Binary */

/** @type {Record<string, string>} */
const HELD = { none: "nothing", dynamic: "exported names", table: "a symbol table", partial: "part of its DWARF" };

/** @param {Finding} finding */
function findingCard({ severity, title, detail, fix, bytes, total_bytes: total }) {
  const size =
    bytes > 0 && html("span", { class: "dim" }, `${formatBytes(bytes)}, ${formatShare(bytes, total)} of all`);
  return html(
    "article",
    { class: "finding" },
    html("header", {}, html("span", { class: `badge ${severity}` }, severity), html("h3", {}, title), size),
    html("p", { class: "dim" }, prose(detail)),
    html("p", {}, html("strong", {}, "Fix: "), prose(fix)),
  );
}

/** @param {{findings: Finding[], selection: {profiles: number}}} answer */
function renderFindings({ findings, selection: { profiles } }) {
  if (profiles === 0) return emptyState("No profiles to examine");
  return findings.length ? findings.map(findingCard) : emptyState(`Nothing wrong in ${counted(profiles, "profile")}`);
}

/** @param {Binary} binary */
function binaryCell({ name, path, problem }) {
  const note = problem || path;
  return [html("span", { class: "name" }, name), html("div", { class: "place", title: note }, note)];
}

/** @param {{binaries: Binary[], total_bytes: number}} answer */
function renderMissing({ binaries, total_bytes: total }) {
  if (binaries.length === 0) return emptyState("No symbols are missing");
  /** @type {import("./table.js").Column<Binary>[]} */
  const columns = [
    { title: "Binary", kind: "wide", cell: binaryCell },
    { title: "Build id", cell: (binary) => html("code", {}, binary.build_id ?? "none") },
    { title: "The daemon has", cell: ({ symbols }) => HELD[symbols] ?? symbols },
    {
      title: "Bytes through it",
      kind: "number",
      cell: ({ bytes }) => amountCell(bytes, "bytes", total),
    },
  ];
  const advice = html("p", { class: "dim footer" }, prose("`memprofctl symbols add FILE` sends one."));
  return [table(columns, binaries), advice];
}

/** @type {import("./app.js").View} */
export const doctorView = {
  title: "Doctor",
  controls: ["service", "labels", "time"],
  open(closed) {
    const [findings, missing] = [new Panel("Findings", closed), new Panel("Missing symbols", closed)];
    missing.warns = false;
    const update = () => {
      findings.load("doctor", selection(), renderFindings);
      missing.load("symbols", { ...selection(), missing: "1" }, renderMissing);
    };
    return { elements: [findings.element, missing.element], update };
  },
};
