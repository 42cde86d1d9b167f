// The metrics that the page offers.
import { formatTime, isGauge } from "./format.js";

/** Those that add up, as a flame graph needs. The default is the first that the data has. */
export const METRICS = Object.entries({
  inuse_bytes: "Bytes in use",
  alloc_bytes: "Bytes allocated",
  inuse_objects: "Objects in use",
  alloc_objects: "Objects allocated",
  mapped_bytes: "Bytes mapped",
  accesses: "Accesses",
  cold_bytes: "Cold bytes",
});

/** @param {string} metric */
export function metricTitle(metric) {
  return metric === "resident_bytes" ? "Resident bytes" : (METRICS.find(([name]) => name === metric)?.[1] ?? metric);
}

/** @param {string[]} available */
export function defaultMetric(available) {
  return METRICS.find(([name]) => available.includes(name))?.[0] ?? "";
}

/**
 * Says which time a value of the metric stands for.
 * @param {string} metric
 * @param {import("./catalog.js").Coverage} coverage
 */
export function describeTime(metric, { profile, moment, first_time: first, last_time: last }) {
  if (!first || !last) return "";
  if (profile) return `profile ${profile}, at ${formatTime(last)}`;
  if (moment && isGauge(metric)) return `at ${formatTime(moment)}`;
  if (first === last) return `at ${formatTime(last)}`;
  const [from, to] = [formatTime(first).replace(" UTC", ""), formatTime(last)];
  return `${isGauge(metric) ? "mean" : "sum"} from ${from} to ${to}`;
}
