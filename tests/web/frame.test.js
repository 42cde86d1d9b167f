// What all views share: tabs, messages, colours and narrow windows.
import assert from "node:assert/strict";
import { settled } from "./browsers.js";
import {
  SHOP,
  answerOf,
  assertBytes,
  choicesOf,
  choose,
  follow,
  openTab,
  pageTest,
  panel,
  summary,
  visit,
} from "./support.js";

pageTest("the tabs keep the base and the thresholds", async (page) => {
  const base = { "base-where": "version=1", where: "version=2" };
  await visit(page, { view: "compare", service: "releases", ...base });
  await openTab(page, "Services");
  await openTab(page, "Compare");
  assert.equal(await summary(page), "93.0 MiB against 100 MiB");

  await visit(page, { view: "cold", service: "idle", "cold-lifetime": "0s" });
  await openTab(page, "Explore");
  await choose(page, "Metric", "cold_bytes");
  assertBytes(await summary(page), answerOf("cold", "--service", "idle", "--cold-lifetime", "0").classes.cold.bytes);
  await openTab(page, "Cold memory");
  assert.equal(await page.getByLabel("Lifetime ≥").inputValue(), "0s");
});

pageTest("messages name the page's own fields", async (page) => {
  await visit(page, { ...SHOP, since: "--soon" });
  assert.match((await page.getByRole("alert").textContent()) ?? "", /^since: "--soon" is not a time/);
  assert.equal(await page.getByRole("button", { name: "Try again" }).count(), 0);
  await visit(page, { ...SHOP, where: "region=mars" });
  assert.match((await page.getByRole("note").textContent()) ?? "", /matches service storefront, label region=mars: /);

  await visit(page, { view: "process", service: "checkout", process: "eu-1/100" });
  await follow(panel(page, "Parts of resident memory").getByRole("link", { name: "Explore" }));
  assert.equal(await summary(page), "448 MiB in 3 stacks");

  await visit(page, { view: "explore", service: "leaker" });
  assert.equal(await page.getByLabel("Metric").inputValue(), "alloc_bytes");
  await choose(page, "Metric", "inuse_bytes");
  assert.doesNotMatch((await page.locator("main").textContent()) ?? "", /--/);
  await page.getByRole("note").getByRole("button", { name: "the last profile" }).click();
  await settled(page);
  assert.equal(await summary(page), "130 MiB in 2 stacks");
});

pageTest("an outage is named once, and everything comes back after it", async (page) => {
  await page.route("**/api/**", (route) => route.abort());
  await visit(page, { view: "explore", service: "idle" });
  assert.deepEqual(await page.getByRole("alert").allTextContents(), [
    "The daemon does not answer. Is it running?Try again",
  ]);
  await page.unrouteAll();
  await page.getByRole("button", { name: "Try again" }).click();
  await settled(page);
  assertBytes(await summary(page), answerOf("top", "--service", "idle").total);
  assert.deepEqual(await choicesOf(page, "Metric"), ["Bytes allocated", "Objects allocated", "Accesses", "Cold bytes"]);
  assert.ok((await choicesOf(page, "Service")).includes("storefront"));
});

pageTest("on a phone, every name and button starts on the screen", async (page) => {
  await page.setViewportSize({ width: 380, height: 800 });
  const views = [
    {},
    { view: "processes", service: "checkout" },
    { view: "process", service: "checkout", process: "eu-2/200", function: "fill" },
    SHOP,
    { ...SHOP, view: "compare", "base-where": "version=1.9", where: "version=2.0" },
    { view: "growing" },
    { view: "cold", service: "storefront-memprof", "cold-lifetime": "0s" },
    { view: "snapshots", service: "idle" },
    { view: "doctor", service: "stripped" },
  ];
  for (const params of views) {
    await visit(page, /** @type {Record<string, string>} */ (params));
    const outside = await page.evaluate(() =>
      [...document.querySelectorAll("body, a, button, select, input, td, summary")]
        .filter(
          (element) =>
            element.getBoundingClientRect().right > innerWidth ||
            (element === document.body && element.scrollWidth > innerWidth),
        )
        .map((element) => element.textContent.slice(0, 40)),
    );
    assert.deepEqual(outside, [], JSON.stringify(params));
  }
});

pageTest(
  "light and dark follow the system until one is chosen",
  async (page) => {
    const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    await visit(page, {});
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);
    await page.getByRole("button", { name: "light and dark" }).click();
    await page.reload();
    assert.equal(await background(), light);
  },
  "chromium",
);
