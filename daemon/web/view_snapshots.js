// The scheduled snapshots, with their manifests.
import { downloadButton } from "./controls.js";
import { html } from "./dom.js";
import { counted, formatBytes, formatCount, formatShare, formatTime } from "./format.js";
import { Panel, emptyState, notice } from "./panel.js";
import { pick } from "./state.js";
import { table } from "./table.js";
import { facts } from "./tooltip.js";
import { sentence } from "./wording.js";

/**
 * @typedef {object} Snapshot
 * @property {string} service
 * @property {string} format
 * @property {string} name
 * @property {boolean} latest
 * @property {boolean} unpublished
 * @property {string[]} [warnings]
 * @property {string} created
 * @property {string} first_time
 * @property {string} last_time
 * @property {number} profiles
 * @property {number} stacks
 * @property {string[]} build_ids
 * @property {number} bytes_total
 * @property {number} bytes_left_out
 * @property {number} size
 * @property {string} sha256
 */

/** @param {Snapshot} snapshot */
function manifest(snapshot) {
  const title = [html("strong", {}, snapshot.service), html("span", { class: "badge" }, snapshot.format)];
  const details = facts([
    ["File", html("code", {}, snapshot.name)],
    ["Profiles from", `${formatTime(snapshot.first_time)} to ${formatTime(snapshot.last_time)}`],
    ["Left out", `${formatBytes(snapshot.bytes_left_out)} of ${formatBytes(snapshot.bytes_total)}`],
    ["Build ids", html("code", {}, snapshot.build_ids.join(", ") || "none")],
    ["SHA-256", html("code", {}, snapshot.sha256)],
  ]);
  const hint = "Builds still read an older one. The daemon's log says why.";
  const summary = html(
    "summary",
    {},
    title,
    snapshot.latest && html("span", { class: "badge cool" }, "latest"),
    snapshot.unpublished && html("span", { class: "badge error", title: hint }, "not published"),
  );
  // A snapshot is written already, so advice on its flags comes too late.
  const warnings = (snapshot.warnings ?? []).map((warning) => notice("warning", sentence(warning.split("; --")[0])));
  // Those of the older snapshots would bury the list.
  const matters = snapshot.latest || snapshot.unpublished;
  return [html("details", {}, summary, details, matters ? [] : warnings), ...(matters ? warnings : [])];
}

/**
 * @param {Panel} panel
 * @param {Snapshot[]} snapshots
 */
function snapshotTable(panel, snapshots) {
  /** @param {Snapshot} snapshot */
  const save = ({ service, name, size }) =>
    downloadButton(
      formatBytes(size),
      "snapshot",
      () => ({ service, name }),
      (error) => panel.complain(error),
    );
  return table(
    [
      { title: "Snapshot and manifest", kind: "wide", cell: manifest },
      { title: "Written", kind: "number", cell: ({ created }) => formatTime(created) },
      { title: "Profiles", kind: "number", cell: ({ profiles }) => formatCount(profiles) },
      { title: "Stacks", kind: "number", cell: ({ stacks }) => formatCount(stacks) },
      { title: "Bytes left out", kind: "number", cell: (row) => formatShare(row.bytes_left_out, row.bytes_total) },
      { title: "File", kind: "number", cell: save },
    ],
    snapshots,
  );
}

/** @type {import("./app.js").View} */
export const snapshotsView = {
  title: "Snapshots",
  controls: ["service"],
  open(closed) {
    const panel = new Panel("Snapshots", closed);
    /** @param {{snapshots: Snapshot[], held_back: {service: string, format: string, message: string}[]}} answer */
    const render = ({ snapshots, held_back: heldBack }) => {
      const held = heldBack.map(({ service, format, message }) =>
        notice(
          "warning",
          html(
            "span",
            {},
            html("strong", {}, `The next ${format} snapshot of ${service} is held back`),
            sentence(message),
          ),
        ),
      );
      if (snapshots.length === 0 && held.length > 0) return held;
      if (snapshots.length === 0)
        return emptyState(
          "No snapshots yet",
          "The daemon writes them for each service, as often as its setting snapshot-interval says.",
        );
      panel.subtitle.textContent = `${counted(snapshots.length, "file")}, the newest of each format first`;
      return [...held, snapshotTable(panel, snapshots)];
    };
    return { elements: [panel.element], update: () => panel.load("snapshots", pick(["service"]), render) };
  },
};
