// Puts the page together, and shows the view that the address bar names.
import { access, hasToken } from "./api.js";
import { forgetCatalog } from "./catalog.js";
import { syncControls } from "./controls.js";
import { assign, fill, html } from "./dom.js";
import { signInForm, signOut } from "./sign_in.js";
import { KEPT, get, linkTo, pick } from "./state.js";
import { themeButton } from "./theme.js";
import { Toolbar } from "./toolbar.js";
import { hideTooltip } from "./tooltip.js";
import { coldView } from "./view_cold.js";
import { compareView } from "./view_compare.js";
import { doctorView } from "./view_doctor.js";
import { exploreView } from "./view_explore.js";
import { growingView } from "./view_growing.js";
import { processView } from "./view_process.js";
import { processesView } from "./view_processes.js";
import { servicesView } from "./view_services.js";
import { snapshotsView } from "./view_snapshots.js";

/**
 * @typedef {object} View
 * @property {string} title
 * @property {string} [under] the view whose tab it shares
 * @property {string[]} [drops] parameters that its tab does not keep
 * @property {import("./toolbar.js").Control[]} controls those of the toolbar that it heeds
 * @property {(closed: AbortSignal) => {elements: Element[], update: Update}} open
 */
/** @typedef {(outdated: AbortSignal) => unknown} Update heeds the address bar, unless that changes while it waits */

/** @type {Map<string, View>} */
const VIEWS = new Map([
  ["", servicesView],
  ["processes", processesView],
  ["process", processView],
  ["explore", exploreView],
  ["compare", compareView],
  ["growing", growingView],
  ["cold", coldView],
  ["snapshots", snapshotsView],
  ["doctor", doctorView],
]);

const main = html("main");
const toolbar = new Toolbar();
const tabs = [...VIEWS]
  .filter(([, view]) => !view.under)
  .map(([name, view]) => ({ name, view, link: html("a", {}, view.title) }));
const signOutButton = html("button", { onclick: signOut, hidden: true }, "Sign out");

/** @type {{view: View, closing: AbortController, update: Update} | undefined} */
let shown;
let routing = new AbortController();
let service = get("service");

function close() {
  shown?.closing.abort();
  shown = undefined;
  hideTooltip();
}

async function route() {
  const view = VIEWS.get(get("view")) ?? servicesView;
  routing.abort();
  const { signal } = (routing = new AbortController());
  // Services and labels come and go while the page is open.
  if (shown?.view !== view || service !== get("service")) forgetCatalog();
  service = get("service");
  if (shown?.view !== view) {
    close();
    const closing = new AbortController();
    const { elements, update } = view.open(closing.signal);
    fill(main, elements);
    shown = { view, closing, update };
  }
  for (const tab of tabs) {
    const href = linkTo({ view: tab.name, ...pick(KEPT.filter((name) => !tab.view.drops?.includes(name))) });
    assign(tab.link, { href, "aria-current": (tab.view === view || tab.name === view.under) && "page" });
  }
  document.title = [view.under ? get("process") : view.controls.includes("service") && service, view.title, "memprofd"]
    .filter(Boolean)
    .join(" · ");
  signOutButton.hidden = !hasToken();
  syncControls(document);
  assign(main, { "aria-busy": "true" });
  await Promise.all([toolbar.update(view.controls), shown.update(signal)]);
  if (!signal.aborted) assign(main, { "aria-busy": null });
}

function refresh() {
  close();
  route();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const typing = event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement;
  if (typing || event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") [...main.querySelectorAll("input")].find((input) => input.type === "search")?.focus();
  else if (event.key === "r") refresh();
  else if (/^[1-9]$/.test(event.key)) tabs[Number(event.key) - 1]?.link.click();
  else return;
  event.preventDefault();
}

access.addEventListener("denied", (event) => {
  if (!shown) return;
  close();
  toolbar.update([]);
  fill(main, signInForm(/** @type {CustomEvent<string>} */ (event).detail, refresh));
  main.querySelector("input")?.focus();
});
addEventListener("hashchange", route);
addEventListener("keydown", onKey);
addEventListener("refresh", refresh);

const brand = html("a", { class: "brand", href: "#" }, html("img", { src: "icon.svg", alt: "" }), "memprofd");
const refreshButton = html("button", { onclick: refresh, title: "Ask again (r)" }, "Refresh");
const navigation = html(
  "nav",
  { "aria-label": "Views" },
  tabs.map((tab) => tab.link),
);
const tools = html("div", { class: "tools" }, refreshButton, themeButton(), signOutButton);
document.body.append(html("header", { class: "top" }, brand, navigation, tools), toolbar.element, main);
route();
