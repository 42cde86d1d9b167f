// The timeline, the flame graph and the top functions.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { settled } from "./browsers.js";
import {
  SHOP,
  assertBytes,
  box,
  choose,
  copied,
  drag,
  enter,
  fact,
  flagsOf,
  goBack,
  pageTest,
  panel,
  param,
  rowOf,
  rowsOf,
  setting,
  summary,
  top,
  untilMoved,
  visit,
} from "./support.js";

pageTest("boxes and rows hold what top says", async (page) => {
  await visit(page, SHOP);
  const answer = top();
  const rows = await rowsOf(panel(page, "Top functions"));
  assert.equal(rows.length, answer.rows.length);
  rows.forEach((cells, index) => {
    assertBytes(cells[0], answer.rows[index].flat);
    assertBytes(cells[1], answer.rows[index].cum);
  });
  const checkout = rowOf(answer, "shop::Server::checkout");
  await box(page, "shop::Server::checkout").hover();
  assertBytes(await fact(page, "Total"), checkout.cum);
  assert.match((await page.locator(".tooltip").textContent()) ?? "", /storefront\.cpp:\d+/);
  const [part, whole] = [await box(page, "shop::Server::checkout").boundingBox(), await box(page, "all").boundingBox()];
  assert.ok(part && whole && Math.abs(part.width - (whole.width * checkout.cum) / answer.total) < 1);
  await page.getByLabel("Show std:: frames").check();
  await settled(page);
  await page.locator(".box.inlined.labelled").first().hover();
  assert.match((await page.locator(".tooltip").textContent()) ?? "", /std::.*inlined/);
});

pageTest("labels, metric and a dragged range select as the flags do", async (page) => {
  await visit(page, SHOP);
  await page.getByLabel("Metric").selectOption("alloc_bytes");
  await page.getByLabel("Group by").selectOption("version");
  await page.getByRole("button", { name: "2.0", exact: true }).click();
  await page.getByLabel("Labels").fill("region!=eu");
  await page.keyboard.press("Enter");
  await settled(page);
  const flags = ["--metric", "alloc_bytes", "--where", "version=2.0", "--where", "region!=eu"];
  assertBytes(await summary(page), top(...flags).total);
  await drag(page.getByRole("img", { name: "Timeline" }), [0.3, 0.5], [0.6, 0.5]);
  const ranged = top(...flags, ...(await flagsOf(page, "since", "until"))).total;
  assert.ok(ranged > 0 && ranged < top(...flags).total);
  assertBytes(await summary(page), ranged);

  await page.reload();
  await settled(page);
  assertBytes(await summary(page), ranged);
  await goBack(page);
  assertBytes(await summary(page), top(...flags).total);
  assert.equal(await page.getByLabel("Since").inputValue(), "");
});

pageTest("zoom, search, inversion and the table work together", async (page) => {
  await visit(page, SHOP);
  const answer = top();
  await box(page, "shop::Catalog::load").click();
  await settled(page);
  assertBytes((await summary(page)).split("zoomed to ")[1] ?? "", rowOf(answer, "shop::Catalog::load").cum);
  assert.equal(await box(page, "shop::Server::serve").count(), 0);
  assert.match((await panel(page, "Top functions").locator("tr.picked").textContent()) ?? "", /shop::Catalog::load/);
  await goBack(page);

  await page.keyboard.press("/");
  await page.keyboard.type("QUOTE_price");
  await settled(page);
  const quote = rowOf(answer, "shop::Server::quote_price");
  assertBytes((await summary(page)).split(" · ")[1].replace("at least ", "") ?? "", quote.cum);
  assert.equal(await page.locator(".box:not(.missed)").count(), 2);
  await page.getByRole("button", { name: "shop::Server::quote_price" }).click();
  await settled(page);
  assert.equal(await page.locator(".box.picked").count(), 2);
  await page.getByLabel("Search").fill("");
  await settled(page);

  await page.getByRole("button", { name: "Total" }).click();
  await page.getByLabel("Inverted").check();
  await settled(page);
  assertBytes((await rowsOf(panel(page, "Top functions")))[0][1], top("--sort", "cum").rows[0].cum);
  await page.getByRole("application").press("ArrowDown");
  assert.equal(await page.locator(".tooltip .name").textContent(), answer.rows[0].name);
  assertBytes(await fact(page, "Total"), answer.rows[0].flat);
  await page.keyboard.press("Enter");
  assert.notEqual(await param(page, "zoom"), "");
  await page.keyboard.press("Escape");
  assert.equal(await param(page, "zoom"), "");
});

pageTest("a deep frame keeps its callees when it is zoomed into, and search finds them", async (page) => {
  await visit(page, SHOP);
  await box(page, "shop::Server::checkout").click();
  await settled(page);
  await page.getByLabel("Search").fill("record_order");
  await settled(page);
  assert.equal(await page.locator(".box:not(.missed)").textContent(), "shop::Server::record_order");
  assertBytes(
    (await summary(page)).split(" · ")[2].replace("at least ", ""),
    rowOf(top(), "shop::Server::record_order").cum,
  );
});

pageTest("the timeline marks the range in force", async (page) => {
  await visit(page, SHOP);
  const timeline = page.getByRole("img", { name: "Timeline" });
  /** Checks the highlight's ends, as shares of the timeline's width, to within one step. */
  const assertBand = async (/** @type {number[]} */ ends) => {
    const shown = await timeline.evaluate((chart) => {
      const [x, width] = ["x", "width"].map((name) => Number(chart.querySelector(".band")?.getAttribute(name)));
      return width ? [x / chart.clientWidth, (x + width) / chart.clientWidth] : [];
    });
    assert.equal(shown.length, ends.length);
    shown.forEach((end, index) => assert.ok(Math.abs(end - ends[index]) < 0.03, `${shown} is not ${ends}`));
  };
  await drag(timeline, [0.2, 0.5], [0.4, 0.5]);
  await assertBand([0.2, 0.4]);
  await drag(timeline, [0.6, 0.5], [0.8, 0.5]);
  await assertBand([0.6, 0.8]);
  await goBack(page);
  await assertBand([0.2, 0.4]);

  await enter(page.getByLabel("until"), "");
  await timeline.hover();
  const printed = (await page.locator(".tooltip strong").textContent()) ?? "";
  for (const since of [printed, printed.replace(":00 UTC", "")]) {
    await enter(page.getByLabel("Since"), since);
    await assertBand([0.5, 1]);
    assertBytes(await summary(page), top("--since", printed).total);
  }
  await untilMoved(page, () => timeline.click());
  await assertBand([]);
});

pageTest("a table says where it stops, and search looks beyond that", async (page) => {
  await visit(page, { view: "explore", service: "wide" });
  const functions = panel(page, "Top functions");
  assert.equal(await functions.locator(".footer").textContent(), "These are the first 300 of 402. Show more");
  await page.getByLabel("Search").fill("needle");
  await settled(page);
  const [row, ...others] = await rowsOf(functions);
  assert.deepEqual([row[2], others], ["find_needle", []]);
  assertBytes(row[0], 7);
  assert.match(await summary(page), /any match is too narrow to draw/);
  await page.getByLabel("Search").fill("");
  await functions.getByRole("button", { name: "Show more" }).click();
  await settled(page);
  assert.equal((await rowsOf(functions)).length, 402);
  assert.equal(await functions.locator(".footer").count(), 0);
});

pageTest("a function opens its values by line, and gives the command that shows its code", async (page) => {
  await visit(page, { view: "explore", service: "checkout", process: "eu-1/100" });
  await untilMoved(page, () => box(page, "fill").click());
  const lines = panel(page, "Lines");
  assert.deepEqual(await rowsOf(lines), [
    ["10.0 MiB2.2%", "10.0 MiB2.2%", "shop.c:10"],
    ["0 B0.0%", "30.0 MiB6.7%", "shop.c:12"],
  ]);

  await visit(page, SHOP);
  await untilMoved(page, () => page.getByRole("button", { name: "shop::LruCache<…>::insert" }).first().click());
  const command = (await copied(lines)).replace("memprofctl", '"$MEMPROFCTL" --json');
  const answer = JSON.parse(execSync(command, { env: { ...process.env, MEMPROFCTL: setting.memprofctl } }).toString());
  const [rows, expected] = [await rowsOf(lines), answer.functions[0].lines];
  assert.deepEqual(
    rows.map((cells) => cells[2]),
    expected.map((/** @type {any} */ { line }) => `storefront.cpp:${line}`),
  );
  rows.forEach((cells, index) => assertBytes(cells[1], expected[index].cum));
  await untilMoved(page, () => lines.getByRole("button", { name: "Close" }).click());
  assert.ok(await lines.isHidden());
});

pageTest("the timeline groups by host and by process, and the legend selects one", async (page) => {
  const keys = async () => (await page.locator("button.key").allTextContents()).sort();
  await visit(page, { view: "explore", service: "checkout" });
  await choose(page, "Group by", "host");
  assert.deepEqual(await keys(), ["eu-1", "eu-2"]);
  await untilMoved(page, () => page.getByRole("button", { name: "eu-2", exact: true }).click());
  await choose(page, "Group by", "process");
  assert.deepEqual(await keys(), ["eu-2/200", "eu-2/201"]);
  await untilMoved(page, () => page.getByRole("button", { name: "eu-2/201", exact: true }).click());
  assert.equal(await summary(page), "68.0 MiB in 3 stacks");
});

pageTest("a value in the legend selects itself, also if it starts with ~", async (page) => {
  await visit(page, { view: "explore", service: "wide", by: "track" });
  await page.getByRole("button", { name: "~beta", exact: true }).click();
  await settled(page);
  assertBytes(await summary(page), 7);
});
