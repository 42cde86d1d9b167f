// The file of `export --format html`.
import assert from "node:assert/strict";
import { assertBytes, box, fact, memprofctl, pageTest, rowOf, summary, top } from "./support.js";

pageTest("the exported file needs nothing else", async (page) => {
  await page.context().setOffline(true);
  const file = memprofctl("export", "--service", "storefront", "--skip-std", "--format", "html", "-o", "-");
  await page.setContent(file.toString());
  const answer = top();
  assertBytes(await summary(page), answer.total);
  await box(page, "shop::Server::browse").click();
  assertBytes((await summary(page)).split("zoomed to ")[1] ?? "", rowOf(answer, "shop::Server::browse").cum);
  await page.getByLabel("Inverted").check();
  await page.getByRole("application").press("ArrowDown");
  assertBytes(await fact(page, "Total"), answer.rows[0].flat);
});

pageTest("the exported file says which part of the data it shows", async (page) => {
  const flags = ["--service", "storefront", "--focus", "Cart", "--where", "region=eu", "--format", "html", "-o", "-"];
  await page.setContent(memprofctl("export", ...flags).toString());
  const header = (await page.locator("header").textContent()) ?? "";
  assert.match(header, /inuse_bytes at the newest report · 24 profiles · .* · --where region=eu · --focus Cart/);
});
