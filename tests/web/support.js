// What the browser tests share. tests/e2e/test_web.py starts the daemons, and says in WEB_TEST where they are.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { launch, settled } from "./browsers.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

/**
 * @typedef {object} Setting
 * @property {"chromium" | "firefox"} browser
 * @property {string} memprofctl
 * @property {string} url of the daemon with the profiles
 * @property {string} socket of the same
 * @property {string} proxyUrl of the same behind TLS and nginx
 * @property {string} emptyUrl of a daemon without profiles, which wants the token
 * @property {string} token
 * @property {number} patience in seconds
 * @property {string} oddName
 * @property {string} folder for the tests' files
 * @property {string} coldSource the program of the service "idle"
 * @property {string} coldDump
 */

/** @type {Setting} */
export const setting = JSON.parse(process.env.WEB_TEST ?? assert.fail("run these through tests/e2e/test_web.py"));

const PATIENCE_MS = 1000 * setting.patience; // only a hang runs into it
const DOWNLOADS = mkdtempSync(join(setting.folder, "downloads-"));

export const SHOP = { view: "explore", service: "storefront" };

/** @type {import("playwright-core").Browser} */
let browser;
before(async () => void (browser = await launch(setting.browser, DOWNLOADS)));
after(() => browser.close());

/** @param {...string} args */
export function memprofctl(...args) {
  return execFileSync(setting.memprofctl, ["--server", setting.url, ...args], { maxBuffer: Infinity });
}

/** @param {...string} args */
export function answerOf(...args) {
  return JSON.parse(memprofctl("--json", ...args).toString());
}

/** @param {...string} flags */
export function top(...flags) {
  return answerOf("top", "--service", "storefront", "--skip-std", "--limit", "0", ...flags);
}

/**
 * @param {{rows: any[]}} answer
 * @param {string} name
 */
export function rowOf({ rows }, name) {
  return rows.find((row) => row.name.startsWith(`${name}(`)) ?? assert.fail(`no row for ${name}`);
}

/**
 * A test in a browser window that remembers nothing of the others. An uncaught error or a breach of the content security policy fails it.
 * @param {string} title
 * @param {(page: Page) => Promise<void>} body
 * @param {Setting["browser"]} [only] for a test that needs what the other's driver cannot do
 */
export function pageTest(title, body, only) {
  if (only && only !== setting.browser) return;
  test(title, async () => {
    const context = await browser.newContext({ viewport: { width: 1500, height: 1000 }, ignoreHTTPSErrors: true });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    /** @type {string[]} */
    const problems = [];
    // Firefox also reports a request that it keeps another site from reading as an error.
    page.on("pageerror", (error) => /Cross-Origin/.test(String(error.stack)) || problems.push(String(error.stack)));
    page.on(
      "console",
      (message) => /Content.Security.Policy|Trusted/.test(message.text()) && problems.push(message.text()),
    );
    try {
      await body(page);
    } catch (error) {
      console.log(`${title}: at ${page.url()} the page shows:\n${await page.locator("body").innerText()}`);
      throw error;
    } finally {
      await context.close();
      assert.deepEqual(problems, []);
    }
  });
}

/**
 * @param {Page} page
 * @param {Record<string, string>} params of the address bar
 */
export async function visit(page, params) {
  await page.goto(`${setting.url}/#${new URLSearchParams(params)}`);
  await settled(page);
}

/**
 * @param {Page} page
 * @param {string} title
 */
export async function openTab(page, title) {
  await page.getByRole("navigation").getByRole("link", { name: title }).click();
  await page.locator("nav [aria-current]", { hasText: title }).waitFor();
  await settled(page);
}

/**
 * Follows a link of the page.
 * @param {Locator} link
 */
export function follow(link) {
  return untilMoved(link.page(), () => link.click());
}

/** @param {Page} page */
export function goBack(page) {
  return untilMoved(page, () => page.evaluate(() => history.back()));
}

/**
 * Does what changes the address a little later, and waits for the view that it names.
 * @param {Page} page
 * @param {() => Promise<unknown>} action
 */
export async function untilMoved(page, action) {
  await page.evaluate(() => {
    document.body.dataset.moving = "";
    addEventListener("hashchange", () => delete document.body.dataset.moving, { once: true });
  });
  await action();
  await page.waitForFunction(() => !("moving" in document.body.dataset));
  await settled(page);
}

/**
 * @param {Locator} field
 * @param {string} text
 */
export async function enter(field, text) {
  await field.fill(text);
  await field.press("Enter");
  await settled(field.page());
}

/**
 * @param {Page} page
 * @param {string} label
 * @param {string} value
 */
export function choose(page, label, value) {
  return untilMoved(page, () => page.getByLabel(label, { exact: true }).selectOption(value));
}

/**
 * @param {Page} page
 * @param {string} label
 */
export function choicesOf(page, label) {
  return page.getByLabel(label, { exact: true }).locator("option").allTextContents();
}

/**
 * @param {Page} page
 * @param {string} name
 */
export async function param(page, name) {
  return new URLSearchParams(await page.evaluate(() => location.hash.slice(1))).get(name) ?? "";
}

/**
 * Those of these parameters that the address has, as memprofctl's flags.
 * @param {Page} page
 * @param {...string} names
 */
export async function flagsOf(page, ...names) {
  const values = await Promise.all(names.map((name) => param(page, name)));
  return names.flatMap((name, index) => (values[index] ? [`--${name}`, values[index]] : []));
}

/** @param {Page} page */
export async function summary(page) {
  return (await page.locator(".flame-summary").textContent()) ?? "";
}

/**
 * The headline numbers, by their titles.
 * @param {Locator} within
 */
export async function figuresOf(within) {
  const texts = await within.locator(".figures :is(dt, dd)").allTextContents();
  return Object.fromEntries(texts.flatMap((text, index) => (index % 2 ? [] : [[text, texts[index + 1]]])));
}

/**
 * Presses Copy, and gives what can then be pasted.
 * @param {Locator} within
 */
export async function copied(within) {
  const page = within.page();
  await within.getByRole("button", { name: "Copy" }).click();
  await page.evaluate(() => document.body.append(document.createElement("textarea")));
  await page.locator("textarea").press("Control+v");
  const text = await page.locator("textarea").inputValue();
  await page.locator("textarea").evaluate((element) => element.remove());
  return text;
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function panel(page, name) {
  return page.getByRole("region", { name, exact: true });
}

/**
 * @param {Page} page
 * @param {string} label
 */
export function box(page, label) {
  // A narrow box shows only the end of its name.
  return page.locator(".box", { hasText: new RegExp(`(^|::)${label.split("::").at(-1)}$`) }).first();
}

/**
 * @param {Locator} within
 * @returns {Promise<string[][]>} the text of each cell
 */
export function rowsOf(within) {
  return within
    .locator("tbody tr")
    .evaluateAll((rows) => rows.map((row) => [...row.querySelectorAll("td")].map((cell) => cell.textContent)));
}

/**
 * Checks that the text starts with that many bytes, to the digits that it shows.
 * @param {string | null} text
 * @param {number} bytes
 */
export function assertBytes(text, bytes) {
  const [, sign, whole, fraction = "", unit] =
    /^([+−]?)(\d+)(\.\d+)? ([KMG]?)i?B/.exec(text ?? "") ?? assert.fail(`${text} is no size`);
  const scale = 1024 ** ["", "K", "M", "G"].indexOf(unit);
  const shown = (sign === "−" ? -1 : 1) * Number(whole + fraction);
  assert.equal(
    shown,
    Number((bytes / scale).toFixed(Math.max(0, fraction.length - 1))),
    `${text} is not ${bytes} bytes`,
  );
}

/**
 * Moves the mouse onto it. Firefox sends no event if the mouse is there already.
 * @param {Locator} element
 */
export async function pointAt(element) {
  await element.page().mouse.move(0, 0);
  await element.hover();
}

/**
 * A value in the tooltip.
 * @param {Page} page
 * @param {string} name
 */
export function fact(page, name) {
  return page.locator(`.tooltip dt:text-is("${name}") + dd`).textContent();
}

/**
 * Drags the mouse between two points, given as shares of the element's width and height.
 * @param {Locator} element
 * @param {[number, number]} from
 * @param {[number, number]} to
 */
export async function drag(element, from, to) {
  const { mouse } = element.page();
  const { x, y, width, height } = (await element.boundingBox()) ?? assert.fail("it is not shown");
  await mouse.move(x + from[0] * width, y + from[1] * height);
  await mouse.down();
  await mouse.move(x + to[0] * width, y + to[1] * height, { steps: 3 });
  await mouse.up();
  await settled(element.page());
}

/**
 * Playwright passes on no event when Firefox saves a blob. Firefox writes NAME.part, and renames it when it is whole.
 * @param {Locator} button
 */
async function savedByFirefox(button) {
  await button.click();
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await setTimeout(20)) {
    const [name, ...others] = readdirSync(DOWNLOADS);
    if (
      !name ||
      others.length ||
      name.endsWith(".part") ||
      !statSync(join(DOWNLOADS, name), { throwIfNoEntry: false })?.size
    )
      continue;
    const content = readFileSync(join(DOWNLOADS, name));
    rmSync(join(DOWNLOADS, name));
    return { name, content };
  }
  assert.fail("no file was saved");
}

/**
 * Clicks, and gives the name and content of the file that the browser saves.
 * @param {Locator} button
 */
export async function downloadOf(button) {
  if (setting.browser === "firefox") return savedByFirefox(button);
  const [download] = await Promise.all([button.page().waitForEvent("download"), button.click()]);
  return { name: download.suggestedFilename(), content: await buffer(await download.createReadStream()) };
}
