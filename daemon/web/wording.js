// The daemon's sentences as the page shows them. They are written for memprofctl, so they name flags and commands, which
// become the page's own fields and views here.
import { html } from "./dom.js";
import { formatTime } from "./format.js";
import { metricTitle } from "./metrics.js";
import { KEPT, change, linkTo, pick } from "./state.js";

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
/** The views that do the work of a command. */
const VIEWS = new Map([
  ["top", ["explore", "Explore"]],
  ["leaks", ["growing", "Growing"]],
  ["memory", ["processes", "Processes"]],
  ["doctor", ["doctor", "Doctor"]],
  ["symbols list --missing", ["doctor", "Doctor"]],
]);
/** A command, a user's text in quotes, advice that the page can follow, a flag, or a time. */
const PARTS =
  /(`[^`]+`|(?<=: )memprofctl .*|"[^"]*"|(?<!\S)--(?:profile (?:last|peak)(?= shows| the| at)|metric \w+|[a-z-]+)|(?<!\S)\d{4}-\d\d-\d\dT[\d:.]+Z)/;

/** @param {string} part */
function lacksField(part) {
  return part.startsWith("--") && !FIELDS.has(part.slice(2).split(" ")[0]);
}

/** @param {string} command becomes a link if a view does its work */
function viewOrCommand(command) {
  const [, name = "", flag, value] = /^(?:memprofctl )?(.+?)(?: --(metric|profile) (\w+))?$/.exec(command) ?? [];
  const [view, title] = VIEWS.get(name) ?? [];
  if (!view) return html("code", {}, command);
  const text = flag ? `${title}, with ${flag === "metric" ? metricTitle(value) : `the ${value} profile`},` : title;
  return html("a", { href: linkTo({ view, ...pick(KEPT), ...(flag && { [flag]: value }) }) }, text);
}

/** @param {string} part one that PARTS has found */
function reword(part) {
  if (part.startsWith('"')) return part;
  if (/^\d/.test(part) && Date.parse(part)) return formatTime(part);
  if (!part.startsWith("--")) return viewOrCommand(part.replaceAll("`", ""));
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
