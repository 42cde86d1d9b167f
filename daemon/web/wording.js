// The daemon's sentences as the page shows them. They are written for memprofctl, so they name flags, which become
// the page's own fields here.
import { html } from "./dom.js";
import { metricTitle } from "./metrics.js";
import { change } from "./state.js";

const FIELDS = new Map(
  Object.entries({
    service: "service",
    where: "label",
    host: "host",
    process: "process",
    profile: "profile",
    since: "since",
    until: "until",
    metric: "metric",
    focus: "Focus",
    ignore: "Ignore",
    per: "Divide by",
    zoom: "zoom",
    "base-where": "the base's label",
    "base-profile": "the base's profile",
    "base-since": "the base's since",
    "base-until": "the base's until",
    "cold-lifetime": "Lifetime",
    "cold-density": "Density",
  }),
);
/** A command, a user's text in quotes, advice that the page can follow, or a flag. */
const PARTS = /(`[^`]+`|(?<=: )memprofctl .*|"[^"]*"|(?<!\S)--(?:profile (?:last|peak)(?= shows)|metric \w+|[a-z-]+))/;

/** @param {string} part */
function lacksField(part) {
  return part.startsWith("--") && !FIELDS.has(part.slice(2).split(" ")[0]);
}

/** @param {string} part one that PARTS has found */
function reword(part) {
  if (part.startsWith('"')) return part;
  if (!part.startsWith("--")) return html("code", {}, part.replaceAll("`", ""));
  const [flag, value] = part.slice(2).split(" ");
  if (!value) return FIELDS.get(flag) ?? flag;
  const text = flag === "metric" ? metricTitle(value) : `the ${value} profile`;
  return html("button", { class: "link", onclick: () => change({ [flag]: value }) }, text);
}

/**
 * A warning or an error. Advice that takes a flag which the page does not have is left out.
 * @param {string} message
 */
export function sentence(message) {
  const parts = message
    .split(/(?=; )/)
    .filter((clause, index) => index === 0 || !clause.split(PARTS).some(lacksField))
    .join("")
    .replace(/(--[a-z-]+ \S+)(?= --)/g, "$1,")
    .split(PARTS)
    .map((part, index) => (index % 2 ? reword(part) : part));
  return html("span", { class: "sentence" }, parts);
}

/**
 * Advice for the terminal, with its commands between backticks.
 * @param {string} text
 */
export function prose(text) {
  const parts = text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", {}, part) : part));
  return html("span", {}, parts);
}
