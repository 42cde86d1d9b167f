// The address bar holds the whole view. Its parameters are memprofctl's flags, and a few of the page's own.

/** @typedef {Record<string, string | string[] | null | undefined>} Values an empty value is an absent one */

export const SELECTION = ["service", "where", "host", "process", "profile", "since", "until"];
export const BASE = ["base-where", "base-profile", "base-since", "base-until"];
export const THRESHOLDS = ["cold-lifetime", "cold-density"];
/** What stays when the view changes. `from` and `to` are the span of the timelines. */
export const KEPT = [...SELECTION, ...BASE, ...THRESHOLDS, "metric", "std", "focus", "ignore", "from", "to", "per"];

/** @param {Values} values */
export function encode(values) {
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(values))
    for (const item of [value].flat()) if (item) params.append(name, item);
  return params.toString();
}

function current() {
  return new URLSearchParams(location.hash.slice(1));
}

/** @param {string} name */
export function get(name) {
  return current().get(name) ?? "";
}

/** @param {string} name */
export function getAll(name) {
  return current().getAll(name);
}

/**
 * @param {Iterable<string>} names
 * @returns {Values}
 */
export function pick(names) {
  return Object.fromEntries([...names].map((name) => [name, getAll(name)]));
}

/** The selection as a query takes it. Without a range of its own it has the timelines' span. */
export function selection() {
  return { ...pick(SELECTION), since: get("since") || get("from"), until: get("until") || get("to") };
}

/** The same for a query that shows stacks. Nearly all of them end in std::allocator, so the page skips that at first. */
export function stackSelection() {
  return { ...selection(), ...pick(["focus", "ignore"]), "skip-std": get("std") ? null : "1" };
}

/** The metric as a query takes it. */
export function metricParams() {
  return pick(get("metric") === "cold_bytes" ? ["metric", ...THRESHOLDS] : ["metric"]);
}

/** @param {Values} values */
export function linkTo(values) {
  return `#${encode(values).replaceAll("%3A", ":")}`;
}

/**
 * Changes some parameters and keeps the others.
 * @param {Values} changes
 * @param {{replace?: boolean}} how with `replace`, Back passes over the change, as suits each letter of a search
 */
export function change(changes, { replace = false } = {}) {
  const link = linkTo({ ...pick(current().keys()), ...changes });
  if (link === (location.hash || "#")) return;
  if (replace) history.replaceState(null, "", link);
  else history.pushState(null, "", link);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * The match for exactly this value of a label. The space keeps a leading ~ from making a pattern of it.
 * @param {string} key
 * @param {string} value
 */
export function equalTo(key, value) {
  return `${key}=${value.startsWith("~") ? " " : ""}${value}`;
}

/** @param {string} match such as "version!=2" */
export function keyOf(match) {
  return match.split(/[=!]/)[0].trim();
}

/**
 * The matches of `inherited` whose keys `own` does not name, and then `own`.
 * @param {string[]} inherited
 * @param {string[]} own
 */
export function overriding(inherited, own) {
  return [...inherited.filter((match) => !own.map(keyOf).includes(keyOf(match))), ...own];
}
