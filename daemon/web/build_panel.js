// From cold memory to a hinted build: what each kind of build gets, its profile and flags, and what did arrive.
import { commandLine } from "./command_line.js";
import { Choice, downloadButton } from "./controls.js";
import { html } from "./dom.js";
import { figures } from "./figures.js";
import { formatBytes, formatShare } from "./format.js";
import { Panel } from "./panel.js";
import { THRESHOLDS, change, get } from "./state.js";
import { amountCell, table } from "./table.js";
import { prose } from "./wording.js";

/** @typedef {import("./state.js").Values} Values */
/** @typedef {{flags: string, bytes: number}} Remedy */
/** @typedef {{cold_bytes: number, delivered_bytes: number, missed_bytes: number, wrong_bytes: number}} Check */
/**
 * @typedef {object} Outlook the members of the answer of `cold` that tell of builds
 * @property {{cold: {bytes: number}}} classes
 * @property {Remedy[]} remedies
 * @property {{why: string, bytes: number}[]} cold_reasons
 * @property {Check | null} check
 */

/** @type {Record<string, string>} by the flags of `memprofctl flags` */
const BUILDS = {
  "": "Plain",
  "--thinlto": "ThinLTO",
  "--infallible-new": "Infallible new, so bad_alloc cannot be caught",
  "--thinlto --infallible-new": "ThinLTO and infallible new",
};
/** @type {import("./controls.js").Choices} */
const CLANGS = [
  ["", "22"],
  ["19", "19"],
];

/** @param {Remedy} remedy */
function buildChoice({ flags }) {
  const input = html("input", {
    type: "radio",
    name: "build",
    checked: flags === get("remedy"),
    "data-key": `build${flags}`,
  });
  input.addEventListener("change", () => change({ remedy: flags }));
  return html("label", { class: "wrapped" }, input, html("span", {}, BUILDS[flags] ?? flags));
}

/** @param {Outlook} answer */
function expected({ classes, remedies, cold_reasons: reasons }) {
  /** @type {import("./table.js").Column<Remedy>[]} */
  const columns = [
    { title: "Kind of build", kind: "wide", cell: buildChoice },
    {
      title: "Cold bytes that get the hint",
      kind: "number",
      cell: ({ bytes }) => amountCell(bytes, "bytes", classes.cold.bytes),
    },
  ];
  const lost = reasons.map(({ why, bytes }) =>
    html("li", {}, html("strong", {}, formatBytes(bytes)), ": ", prose(why)),
  );
  return [
    table(columns, remedies),
    lost.length > 0 && html("p", { class: "dim footer" }, "No kind of build is sure to hint these:"),
    lost.length > 0 && html("ul", { class: "reasons" }, lost),
  ];
}

/** @param {Check | null} check */
function arrived(check) {
  if (!check)
    return html(
      "p",
      { class: "dim footer" },
      prose("Run the hinted build with `memprofctl run --touch` to see which hints arrive."),
    );
  const share = (/** @type {number} */ bytes) => formatShare(bytes, check.cold_bytes);
  return figures([
    ["Delivered", formatBytes(check.delivered_bytes), share(check.delivered_bytes)],
    ["Missed", formatBytes(check.missed_bytes), share(check.missed_bytes)],
    ["Hinted, but not cold", formatBytes(check.wrong_bytes)],
  ]);
}

/** The format that the chosen clang reads, unless it reads any. */
export function versionParams() {
  return get("clang") ? { "memprof-version": "3" } : {};
}

export class BuildPanel extends Panel {
  #clang;

  /** @param {AbortSignal} closed */
  constructor(closed) {
    const clang = new Choice("clang", (version) => change({ clang: version }));
    super("Build with these hints", closed, clang.element);
    this.#clang = clang;
    this.warns = false;
  }

  /**
   * @param {string} service
   * @param {Values} asked the parameters of the profile
   * @param {Outlook} outlook
   */
  update(service, asked, outlook) {
    const switches = get("remedy").match(/(?<=--)(thinlto|infallible-new)/g) ?? [];
    const params = {
      name: service,
      clang: get("clang"),
      ...Object.fromEntries([...THRESHOLDS.map((name) => [name, asked[name]]), ...switches.map((name) => [name, "1"])]),
    };
    const save = downloadButton(
      "profile",
      "export",
      () => ({ ...asked, format: "memprof" }),
      (error) => this.complain(error),
    );
    this.#clang.offer(CLANGS, get("clang"));
    this.load("flags", params, ({ flags }) => [
      ...expected(outlook),
      html("p", { class: "step" }, save, "Save it in the folder where you compile, and add these flags:"),
      commandLine(flags),
      html("h3", {}, "What arrived"),
      arrived(outlook.check),
    ]);
  }
}
