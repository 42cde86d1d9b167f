// How a process is shown wherever it is named: its state, its link, and its memory against its limit.
import { html } from "./dom.js";
import { formatBytes } from "./format.js";
import { linkTo } from "./state.js";
import { shareBar } from "./table.js";

/** @typedef {"running" | "exited" | "vanished" | null} State null for pushed dumps that have stopped coming */
/**
 * @typedef {object} Process a row of the query `processes`
 * @property {string} service
 * @property {string} process
 * @property {State} state
 * @property {boolean} out_of_memory
 * @property {string | null} host
 * @property {number | null} pid
 * @property {number | null} parent_pid
 * @property {string | null} command
 * @property {string | null} started
 * @property {string} first_time
 * @property {string} last_time
 * @property {number} profiles
 * @property {number | null} resident_bytes
 * @property {number | null} limit_bytes
 * @property {number | null} [limit_ratio] with the processes that share its limit; only when they are sorted by it
 * @property {number | null} peak_inuse_bytes
 * @property {number | null} peak_resident_bytes
 * @property {Record<string, string>} labels
 * @property {Record<string, number>} totals
 */

const NEAR_LIMIT = 0.9;
const BADGES = { running: "cool", exited: "", vanished: "warning" };

/** @param {{state: State, out_of_memory?: boolean}} process */
export function stateName({ state, out_of_memory: killed }) {
  return killed ? "killed for memory" : (state ?? "not reporting");
}

/** @param {{state: State, out_of_memory?: boolean}} process */
export function stateBadge(process) {
  return html("span", { class: `badge ${process.state ? BADGES[process.state] : ""}` }, stateName(process));
}

/**
 * @param {{service: string, process: string}} process
 * @param {import("./state.js").Values} [also]
 */
export function processLink({ service, process }, also) {
  return html("a", { href: linkTo({ view: "process", service, process, ...also }), title: process }, process);
}

/** @param {Process} process */
export function isNearLimit({ state, limit_ratio: ratio, resident_bytes: resident, limit_bytes: limit }) {
  return state === "running" && (ratio ?? (resident ?? 0) / (limit ?? Infinity)) >= NEAR_LIMIT;
}

/** @param {Process} process */
export function limitCell(process) {
  const { resident_bytes: resident, limit_bytes: limit } = process;
  if (!limit) return null;
  const text = html("span", { class: isNearLimit(process) && "more" }, formatBytes(limit));
  return [text, resident !== null && shareBar(resident, limit)];
}
