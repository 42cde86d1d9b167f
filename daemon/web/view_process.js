// One process: what it is, its memory over time, and the profile of one moment.
import { knownProcesses } from "./catalog.js";
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { formatBytes, formatShare, formatTime } from "./format.js";
import { MemoryPanel } from "./memory_panel.js";
import { Panel, emptyState } from "./panel.js";
import { stateBadge } from "./process.js";
import { ProcessTimeline } from "./process_timeline.js";
import { Stacks } from "./stacks.js";
import { change, get, linkTo, pick, selection } from "./state.js";

/** @typedef {import("./process.js").Process} Process */

/**
 * @param {string} text
 * @param {string} profile
 */
function profileButton(text, profile) {
  return html("button", { onclick: () => change({ profile, since: null, until: null }) }, text);
}

/** @param {Process} process */
function identity(process) {
  const { service, host, pid, parent_pid: parent, started, last_time: last, labels } = process;
  const words = [
    `service ${service}`,
    host && ["host ", html("a", { href: linkTo({ view: "processes", host }) }, host)],
    pid && `pid ${pid}`,
    parent && `parent ${parent}`,
    ...Object.entries(labels).map(([key, value]) => `${key}=${value}`),
    started && `started ${formatTime(started)}`,
    `last report ${formatTime(last)}`,
  ];
  return html(
    "div",
    { class: "identity" },
    html("p", {}, html("strong", {}, process.process), stateBadge(process)),
    process.command && html("code", {}, process.command),
    html(
      "p",
      { class: "dim" },
      words.map((word) => (word ? html("span", {}, word) : null)),
    ),
  );
}

/** @param {Process} process */
function memoryFigures({ resident_bytes: resident, limit_bytes: limit, totals, ...process }) {
  /** @type {[string, number | null | undefined, string?][]} */
  const all = [
    ["Last resident", resident, resident && limit ? `${formatShare(resident, limit)} of the limit` : ""],
    ["Peak resident", process.peak_resident_bytes],
    ["Limit", limit],
    ["Last heap", totals.inuse_bytes],
    ["Peak heap", process.peak_inuse_bytes],
  ];
  return figures(
    all.flatMap(([title, bytes, note]) => (typeof bytes === "number" ? [[title, formatBytes(bytes), note]] : [])),
  );
}

/** @type {import("./app.js").View} */
export const processView = {
  title: "Process",
  under: "processes",
  controls: ["labels", "metric", "time", "stacks"],
  open(closed) {
    const [peak, last] = [profileButton("Open the peak heap", "peak"), profileButton("Open the last profile", "last")];
    const about = new Panel("Process", closed, peak, last);
    const [timeline, memory, stacks] = [new ProcessTimeline(closed), new MemoryPanel(closed), new Stacks(closed)];
    /** @type {import("./app.js").Update} */
    const update = async (outdated) => {
      const named = pick(["service", "process"]);
      const found = get("process") ? await knownProcesses(named) : null;
      if (outdated.aborted) return;
      // A name also selects the longer ones that start with it, and then the list is the place to choose.
      if (!found || found.length > 1) return change({ view: "processes", profile: null }, { replace: true });
      const [process] = found;
      peak.hidden = typeof process?.peak_inuse_bytes !== "number";
      last.hidden = !process;
      if (!process) {
        for (const part of [timeline, memory, stacks]) part.hide();
        return about.load("processes", named, () => emptyState("There is no such process"));
      }
      about.say([identity(process), memoryFigures(process)]);
      const profile = get("profile") || (get("since") || get("until") ? null : "last");
      if (process.resident_bytes === null) memory.hide();
      else memory.update({ ...selection(), profile });
      stacks.update({ profile });
      await timeline.follow(process, outdated);
    };
    return {
      elements: [html("div", { class: "halves" }, about.element, memory.element), timeline.element, stacks.element],
      update,
    };
  },
};
