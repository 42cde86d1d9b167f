// The first screen.
import assert from "node:assert/strict";
import {
  answerOf,
  assertBytes,
  choose,
  follow,
  memprofctl,
  pageTest,
  panel,
  rowsOf,
  setting,
  summary,
  top,
  untilMoved,
  visit,
} from "./support.js";

pageTest("the first screen lists the services, and leads to one", async (page) => {
  await visit(page, {});
  const { services } = answerOf("services");
  const rows = await rowsOf(panel(page, "Services"));
  assert.deepEqual(
    rows.map((cells) => [cells[0], Number(cells[5])]),
    services.map((/** @type {any} */ row) => [row.service + row.sources.join(", "), row.profiles]),
  );
  assert.equal(await page.locator("tr", { hasText: "jemalloc" }).locator(".sparkline").count(), 1);
  await page.keyboard.press("/");
  await page.keyboard.type("FRONT");
  const found = await rowsOf(panel(page, "Services"));
  assert.deepEqual(
    found.map((cells) => cells[0]),
    ["storefrontjemalloc", "storefront-memprofmemprof"],
  );
  assertBytes(found[0][2], top().total);
  await follow(panel(page, "Services").getByRole("link", { name: "storefront", exact: true }));
  assertBytes(await summary(page), top().total);
});

pageTest("the first screen leads with what vanished, is near its limit or leaks", async (page) => {
  await visit(page, {});
  assert.equal(await page.getByRole("region").first().getAttribute("aria-label"), "Needs attention");
  const attention = panel(page, "Needs attention");
  const rows = (await rowsOf(attention)).map((cells) => cells.join(" | ").replace(/\d+ min/, "N min"));
  assert.deepEqual(rows, [
    "killed for memory | checkout | eu-2/200 | Last seen N min ago with 200 MiB resident, 39.1% of 512 MiB",
    "near its limit | checkout | eu-1/100 | 480 MiB resident, 93.8% of 512 MiB",
    "leak | leaker | web-1/41 | remember gained 120 MiB an hour; exited since",
  ]);
  await follow(attention.getByRole("link", { name: "eu-1/100" }));
  assert.equal(await summary(page), "448 MiB in 3 stacks");
});

pageTest("a service that arrives after the page has loaded can be opened", async (page) => {
  await visit(page, { view: "cold", service: "idle" });
  memprofctl("push", "--service", "late", setting.coldDump);
  await page.getByLabel("Service", { exact: true }).focus();
  await choose(page, "Service", "late");
  assert.equal(await page.locator(".plot circle").count(), answerOf("cold", "--service", "late").row_count);

  memprofctl("push", "--service", "later", setting.coldDump);
  await untilMoved(page, () => page.evaluate(() => (location.hash = "view=cold&service=later")));
  assert.equal(await page.locator(".plot circle").count(), answerOf("cold", "--service", "later").row_count);
});
