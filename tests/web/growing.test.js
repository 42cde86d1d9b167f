// The stacks that leak.
import assert from "node:assert/strict";
import { SHOP, answerOf, assertBytes, follow, pageTest, panel, rowsOf, summary, visit } from "./support.js";

pageTest("the growing view gives the answer of leaks", async (page) => {
  await visit(page, { ...SHOP, view: "growing" });
  const leaks = answerOf("leaks", "--service", "storefront", "--skip-std", "--limit", "0").rows;
  const rows = await rowsOf(panel(page, "Stacks that keep growing"));
  assert.equal(rows.length, leaks.length);
  rows.forEach((cells, index) => assertBytes(cells[3], leaks[index].growth_bytes));
  assert.match(rows[0][0], /shop::Server::record_order/);
});

pageTest("a leaker that has exited is named, and leads to its last heap", async (page) => {
  await visit(page, { view: "growing" });
  const row = page.locator("tr", { hasText: "remember" });
  assert.deepEqual(await row.locator(".clipped").allTextContents(), ["leaker", "web-1/41"]);
  await follow(row.getByRole("link", { name: "Explore" }));
  assert.equal(await summary(page), "130 MiB in 2 stacks");
  assert.equal(await page.locator(".box.picked").textContent(), "remember");
  assert.deepEqual(await page.locator(".chip span").allTextContents(), ["process web-1/41", "profile last"]);
});
