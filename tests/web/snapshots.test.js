// Snapshots and other downloads.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { SHOP, answerOf, downloadOf, memprofctl, pageTest, visit } from "./support.js";

pageTest("snapshots and the selection can be downloaded", async (page) => {
  await visit(page, { view: "snapshots", service: "storefront-memprof" });
  const row = page.locator("tr", { has: page.getByText("memprof", { exact: true }), hasText: "latest" });
  const { content } = await downloadOf(row.getByRole("button"));
  assert.deepEqual(content, memprofctl("export", "--service", "storefront-memprof", "-o", "-"));
  assert.match((await row.textContent()) ?? "", new RegExp(createHash("sha256").update(content).digest("hex")));

  await visit(page, { ...SHOP, where: "region=eu" });
  assert.deepEqual(await downloadOf(page.getByRole("button", { name: "Download pprof" })), {
    name: "storefront.pb.gz",
    content: memprofctl("export", "--service", "storefront", "--where", "region=eu", "--format", "pprof", "-o", "-"),
  });
});

pageTest("two snapshots are saved under two names", async (page) => {
  await visit(page, { view: "snapshots", service: "releases" });
  const buttons = page.getByRole("button", { name: "Download" });
  const names = [(await downloadOf(buttons.nth(0))).name, (await downloadOf(buttons.nth(1))).name];
  const { snapshots } = answerOf("snapshots", "--service", "releases");
  assert.deepEqual(names, [`releases-${snapshots[0].name}`, `releases-${snapshots[1].name}`]);
});

pageTest("a snapshot that could not be published is not the latest, and warnings show", async (page) => {
  await visit(page, { view: "snapshots", service: "wide" });
  assert.deepEqual(await page.locator("tbody tr:first-child .badge").allTextContents(), ["pprof", "not published"]);
  assert.equal(await page.getByText("latest", { exact: true }).count(), 0);

  await visit(page, { view: "snapshots", service: "idle" });
  assert.match((await page.getByRole("note").first().textContent()) ?? "", /^1\.\d+ MiB of .* are left out/);

  await visit(page, { view: "snapshots", service: "stripped" });
  await page.getByRole("note").getByText("The next memprof snapshot of stripped is held back").waitFor();
});
