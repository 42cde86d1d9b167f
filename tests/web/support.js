// What the browser tests share. tests/e2e/test_web.py starts the daemons, and says in WEB_TEST where they are.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { buffer } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { launchChromium, settled } from "./chromium.js";

/** @typedef {import("playwright-core").Page} Page */
/** @typedef {import("playwright-core").Locator} Locator */

/** @type {{memprofctl: string, url: string, emptyUrl: string, token: string, oddName: string}} */
export const setting = JSON.parse(process.env.WEB_TEST ?? assert.fail("run these through tests/e2e/test_web.py"));

const PATIENCE_MS = 120_000; // only a hang runs into it

/** @type {import("playwright-core").Browser} */
let browser;

/** @param {...string} args */
export function memprofctl(...args) {
  return execFileSync(setting.memprofctl, ["--server", setting.url, ...args], { maxBuffer: Infinity });
}

/** @param {...string} args */
export function answerOf(...args) {
  return JSON.parse(memprofctl("--json", ...args).toString());
}

export function useBrowser() {
  before(async () => void (browser = await launchChromium()));
  after(() => browser.close());
}

/**
 * A test in a browser of its own. An uncaught error or a breach of the content security policy fails it.
 * @param {string} title
 * @param {(page: Page) => Promise<void>} body
 */
export function pageTest(title, body) {
  test(title, async () => {
    const page = await browser.newPage({ viewport: { width: 1500, height: 1000 } });
    page.setDefaultTimeout(PATIENCE_MS);
    /** @type {string[]} */
    const problems = [];
    page.on("pageerror", (error) => problems.push(String(error.stack)));
    page.on("console", (message) => /Security Policy|Trusted/.test(message.text()) && problems.push(message.text()));
    try {
      await body(page);
    } finally {
      await page.close();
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
 * @param {string} name
 */
export function param(page, name) {
  return new URLSearchParams(new URL(page.url()).hash.slice(1)).get(name) ?? "";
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
 * Clicks, and gives the name and content of the file that the browser saves.
 * @param {Locator} button
 */
export async function downloadOf(button) {
  const [download] = await Promise.all([button.page().waitForEvent("download"), button.click()]);
  return { name: download.suggestedFilename(), content: await buffer(await download.createReadStream()) };
}
