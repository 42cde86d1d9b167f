// Two versions, or two ranges of time.
import assert from "node:assert/strict";
import { settled } from "./browsers.js";
import {
  SHOP,
  answerOf,
  assertBytes,
  box,
  choicesOf,
  choose,
  drag,
  fact,
  figuresOf,
  flagsOf,
  pageTest,
  panel,
  pointAt,
  rowOf,
  rowsOf,
  summary,
  top,
  visit,
} from "./support.js";

const RELEASES = { view: "compare", service: "releases", "base-where": "version=1", where: "version=2" };

pageTest("two versions and two ranges differ as diff says", async (page) => {
  /** @param {...string} flags */
  const check = async (...flags) => {
    await settled(page);
    const diff = answerOf("diff", "--service", "storefront", "--skip-std", "--limit", "0", ...flags);
    const figures = await page.locator(".figures dd").allTextContents();
    [diff.base_total, diff.total, diff.change].forEach((bytes, index) => assertBytes(figures[index], bytes));
    await pointAt(box(page, "shop::Server::render_page"));
    assertBytes(await fact(page, "Change"), rowOf(diff, "shop::Server::render_page").cum_change);
  };
  await visit(page, { ...SHOP, view: "compare" });
  await choose(page, "Compare", "version");
  const versions = ["--base-where", "version=1.9", "--where", "version=2.0"];
  await check(...versions);
  const { base } = answerOf("diff", "--service", "storefront", ...versions);
  const moment = base.moment.replace("T", " ").replace("Z", " UTC");
  assert.equal(await page.locator(".figures + .facts dd").first().textContent(), `at ${moment}`);
  assert.ok((await page.getByRole("note").textContent())?.includes(`the base at ${moment}`));
  assert.match((await box(page, "shop::Server::render_page").getAttribute("class")) ?? "", /grew/);
  assert.match((await box(page, "shop::Catalog::build_index").getAttribute("class")) ?? "", /shrank/);
  await page.getByLabel("Divide by").selectOption("process");
  await check(...versions, "--per", "process");

  await visit(page, { ...SHOP, view: "compare" });
  await drag(panel(page, "Base").getByRole("img"), [0.15, 0.5], [0.4, 0.5]);
  await drag(panel(page, "Compared").getByRole("img"), [0.7, 0.5], [0.9, 0.5]);
  await check(...(await flagsOf(page, "base-since", "base-until", "since", "until")));
});

pageTest("a row gives a function's own bytes on both sides, and their change", async (page) => {
  const parse = async () => (await rowsOf(panel(page, "Largest changes"))).find((cells) => cells[4] === "parse");
  await visit(page, RELEASES);
  assert.deepEqual(await parse(), ["10.0 MiB", "30.0 MiB", "+20.0 MiB", "+200.0%", "parse"]);
  await choose(page, "Values", "cum");
  assert.deepEqual(await parse(), ["100 MiB", "93.0 MiB", "−7.00 MiB", "−7.0%", "parse"]);
});

pageTest("a base that has stopped stays, whatever time is chosen for the other side", async (page) => {
  const check = async () => {
    const figures = await figuresOf(panel(page, "Largest changes"));
    assert.deepEqual([figures.Base, figures.Compared], ["100 MiB", "93.0 MiB"]);
    assert.equal(await summary(page), "93.0 MiB against 100 MiB");
    assert.equal(await panel(page, "Base").locator(".series").count(), 1);
  };
  await visit(page, RELEASES);
  await choose(page, "Time", "1h");
  await check();
  await choose(page, "Time", "");
  await drag(panel(page, "Compared").getByRole("img"), [0.3, 0.5], [0.9, 0.5]);
  await check();
});

pageTest("hours are offered as a divisor only where they work", async (page) => {
  await visit(page, { ...SHOP, view: "compare", "base-where": "version=1.9", where: "version=2.0" });
  assert.deepEqual(await choicesOf(page, "Divide by"), ["nothing", "processes"]);
  await choose(page, "Metric", "alloc_bytes");
  await choose(page, "Divide by", "hour");
  const flags = await flagsOf(page, "service", "where", "base-where", "metric", "per");
  assertBytes(await summary(page), answerOf("diff", ...flags).total);
  await choose(page, "Metric", "inuse_bytes");
  assertBytes(await summary(page), top("--where", "version=2.0").total);
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
});
