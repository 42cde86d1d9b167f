// What there is to choose from: services, the labels of one, and what a selection covers. Each is asked for once,
// until it is forgotten. A failure gives no choices; the view's own queries tell the reader why.
import { ask } from "./api.js";
import { encode, get } from "./state.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {{key: string, values: {value: string, profiles: number}[]}} Label */
/**
 * @typedef {object} Coverage an answer's "selection"
 * @property {number} profiles
 * @property {number} processes
 * @property {string | null} first_time
 * @property {string | null} last_time
 * @property {string | null} since
 * @property {string | null} until
 * @property {string | null} moment at which gauges were taken, unless there is a range or a profile
 * @property {number | null} profile
 * @property {string[]} metrics
 * @property {boolean} coarse
 * @property {string} text
 */

/** @type {Map<string, Promise<any>>} */
const known = new Map();

/**
 * @param {string} command
 * @param {Values} params
 */
function askOnce(command, params) {
  const key = `${command}?${encode(params)}`;
  const answer = known.get(key) ?? ask(command, params).catch(() => void known.delete(key));
  known.set(key, answer);
  return answer;
}

/** @returns {Promise<{service: string, metrics: string[]}[]>} */
export async function knownServices() {
  return (await askOnce("services", { names: "1" }))?.services ?? [];
}

/** @returns {Promise<Label[]>} those of the chosen service */
export async function knownLabels() {
  return (await askOnce("labels", { service: get("service") }))?.labels ?? [];
}

/**
 * The selection as the daemon reads it, with its ages and words resolved.
 * @param {Values} selection
 * @returns {Promise<Coverage | undefined>}
 */
export async function coverageOf(selection) {
  return (await askOnce("profiles", { ...selection, limit: "1" }))?.selection;
}

/**
 * At most two of the selected processes, which tells one from several.
 * @param {Values} selection
 * @returns {Promise<import("./process.js").Process[]>}
 */
export async function knownProcesses(selection) {
  return (await askOnce("processes", { ...selection, limit: "2" }))?.processes ?? [];
}

/**
 * The largest selected profile in that time, or else the last one before, as the parameter `profile` takes it.
 * @param {Values} selection
 * @param {[number, number]} range
 */
export async function profileAt(selection, range) {
  const [since, until] = range.map((time) => new Date(time).toISOString());
  const largest = await coverageOf({ ...selection, since, until, profile: "peak" });
  const found = largest?.profile ? largest : await coverageOf({ ...selection, until, profile: "last" });
  return String(found?.profile ?? "first");
}

/**
 * The parameters of `export` with which the daemon makes snapshots.
 * @param {string} service
 * @returns {Promise<Record<string, string[]>>}
 */
export async function snapshotParams(service) {
  return (await askOnce("snapshots", { service }))?.params ?? {};
}

export function forgetCatalog() {
  known.clear();
}
