// What somebody on call looks for first: processes that vanished, are near their limit, or leak.
import { html } from "./dom.js";
import { counted, formatAge, formatBytes, formatDuration, formatShare, shortName } from "./format.js";
import { Panel } from "./panel.js";
import { isNearLimit, processLink, stateName } from "./process.js";
import { linkTo } from "./state.js";
import { table } from "./table.js";

/** @typedef {import("./process.js").Process} Process */
/** @typedef {import("./view_growing.js").Leak} Leak */
/** @typedef {{processes: Process[], row_count: number}} ProcessesAnswer */
/** @typedef {{kind: string, service: string, process: string, text: import("./dom.js").Child[]}} Item */

const RECENT = "24h";
const MAX_OF_A_KIND = 5;
const HOUR_MS = 3_600_000;

/** @param {Process} process */
function fullness({ resident_bytes: resident, limit_bytes: limit, limit_ratio: ratio }) {
  if (resident === null) return "";
  if (!limit) return `${formatBytes(resident)} resident`;
  const [own, together] = [formatShare(resident, limit), formatShare(ratio ?? resident / limit, 1)];
  const others = own === together ? "" : " with the processes that share the limit";
  return `${formatBytes(resident)} resident, ${together} of ${formatBytes(limit)}${others}`;
}

/**
 * @param {Process} process
 * @returns {Item}
 */
function vanishedItem(process) {
  const age = formatAge(Date.now() - Date.parse(process.last_time));
  const text = [`Last seen ${age === "now" ? "just now" : age}`, fullness(process)].filter(Boolean).join(" with ");
  return { ...process, kind: stateName(process), text: [text] };
}

/**
 * @param {Leak} leak
 * @returns {Item}
 */
function leakItem({ service, process, name, bytes_per_hour: rate, processes, hours_to_limit: hours, leakers }) {
  const place = html("a", { href: linkTo({ view: "growing", service, from: RECENT }), title: name }, shortName(name));
  const where = processes > 1 ? ` in ${counted(processes, "process", "processes")}` : "";
  const outlook = hours === null ? "" : `; at its limit in ${formatDuration(hours * HOUR_MS)}`;
  const runs = leakers.some(({ state }) => state === "running");
  const text = ` ${runs ? "gains" : "gained"} ${formatBytes(rate)} an hour${where}${runs ? outlook : `; ${stateName(leakers[0])} since`}`;
  return { kind: "leak", service, process, text: [place, text] };
}

/** @type {import("./table.js").Column<Item>[]} */
const COLUMNS = [
  { title: "What", cell: ({ kind }) => html("span", { class: "badge warning" }, kind) },
  { title: "Service", cell: ({ service }) => html("div", { class: "clipped", title: service }, service) },
  { title: "Process", cell: (item) => html("div", { class: "clipped" }, processLink(item)) },
  { title: "Details", kind: "wide", cell: ({ text }) => html("span", { class: "wrapped" }, text) },
];

/**
 * @param {boolean} needed
 * @param {string} text
 * @param {import("./state.js").Values} view
 */
function linkToAll(needed, text, view) {
  return needed && html("a", { href: linkTo(view) }, text);
}

/** @param {[ProcessesAnswer, ProcessesAnswer, {rows: Leak[], row_count: number}]} answers */
function render([vanished, running, leaks]) {
  const full = running.processes.filter(isNearLimit);
  const items = [
    ...vanished.processes.map(vanishedItem),
    ...full
      .slice(0, MAX_OF_A_KIND)
      .map((process) => ({ ...process, kind: "near its limit", text: [fullness(process)] })),
    ...leaks.rows.map(leakItem),
  ];
  if (items.length === 0)
    return html("p", { class: "dim footer" }, "No process has vanished, is near its limit, or shows a leak.");
  const links = [
    linkToAll(
      vanished.row_count > MAX_OF_A_KIND,
      `All ${counted(vanished.row_count, "vanished process", "vanished processes")}`,
      {
        view: "processes",
        state: "vanished",
        rank: "newest",
        from: RECENT,
      },
    ),
    linkToAll(full.length > MAX_OF_A_KIND, "More near their limit", {
      view: "processes",
      state: "running",
      rank: "limit",
    }),
    linkToAll(leaks.row_count > MAX_OF_A_KIND, `All ${counted(leaks.row_count, "leak")}`, {
      view: "growing",
      from: RECENT,
    }),
  ];
  return [table(COLUMNS, items), links.some(Boolean) && html("p", { class: "footer links" }, links)];
}

export class AttentionPanel extends Panel {
  /** @param {AbortSignal} closed */
  constructor(closed) {
    super("Needs attention", closed);
    this.warns = false;
  }

  /** @param {boolean} hasHeaps whether any service measures bytes in use, without which nothing can leak */
  update(hasHeaps) {
    const limit = `${MAX_OF_A_KIND}`;
    /** @type {import("./panel.js").Question[]} */
    const questions = [
      ["processes", { since: RECENT, state: "vanished", sort: "newest", limit }],
      ["processes", { since: RECENT, state: "running", sort: "limit", limit: `${MAX_OF_A_KIND + 1}` }],
    ];
    if (hasHeaps) questions.push(["leaks", { since: RECENT, "skip-std": "1", limit }]);
    this.loadAll(questions, ([vanished, running, leaks = { rows: [], row_count: 0 }]) => {
      this.subtitle.textContent = "in the last 24 hours";
      return render([vanished, running, leaks]);
    });
  }
}
