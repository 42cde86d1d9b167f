// What there is to choose from: services, and the labels of one. Each is asked for once, until a refresh.
import { ask } from "./api.js";
import { get } from "./state.js";

/**
 * @typedef {object} Service
 * @property {string} service
 * @property {number} profiles
 * @property {number} processes
 * @property {string} last_time
 * @property {string[]} sources
 * @property {string[]} metrics
 * @property {number | null} inuse_bytes
 * @property {string} metric
 * @property {string} unit
 * @property {{start_ms: number, step_ms: number, values: (number | null)[]}} trend
 */
/** @typedef {{key: string, values: {value: string, profiles: number}[]}} Label */

/** @type {Map<string, Promise<any[]>>} */
const known = new Map();

/**
 * A failure gives no choices; the view's own queries tell the reader why.
 * @param {"services" | "labels"} command
 * @param {string} service
 */
function list(command, service) {
  const key = `${command} ${service}`;
  const fail = () => (known.delete(key), []);
  const answer = known.get(key) ?? ask(command, { service }).then((found) => found[command], fail);
  known.set(key, answer);
  return answer;
}

/** @returns {Promise<Service[]>} */
export function knownServices() {
  return list("services", "");
}

/** @returns {Promise<Label[]>} those of the chosen service */
export function knownLabels() {
  return list("labels", get("service"));
}

export function forgetCatalog() {
  known.clear();
}
