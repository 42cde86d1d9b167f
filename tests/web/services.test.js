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
    rows.map((cells) => [cells[0], Number(cells[4])]),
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
