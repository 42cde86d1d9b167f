// Tokens, proxies, other sites, and names that look like markup.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import {
  answerOf,
  assertBytes,
  downloadOf,
  follow,
  memprofctl,
  openTab,
  pageTest,
  panel,
  setting,
  summary,
  top,
  visit,
} from "./support.js";

pageTest("a token opens an empty store, which shows how to fill it", async (page) => {
  await page.goto(setting.emptyUrl);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("does not know this token").waitFor();
  await page.getByLabel("Token").fill(setting.token);
  await page.keyboard.press("Enter");
  await page.getByText("No profiles yet").waitFor();
  const advice = (await page.locator("main").textContent()) ?? "";
  assert.deepEqual(advice.match(/memprofctl(?: \S+){0,4} push/g), [
    `memprofctl --server ${setting.emptyUrl} --token-file TOKEN_FILE push`,
  ]);
  for (const tab of await page.getByRole("navigation").getByRole("link").all()) {
    await openTab(page, (await tab.textContent()) ?? "");
    assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  }

  const other = await page.context().newPage();
  await other.goto(setting.emptyUrl);
  await other.getByText("No profiles yet").waitFor();
  await other.getByRole("button", { name: "Sign out" }).click();
  for (const tab of [other, page]) {
    await tab.getByLabel("Token").waitFor();
    assert.equal(await tab.getByRole("region").count(), 0);
  }
});

pageTest("the page works behind TLS and a reverse proxy, under a path", async (page) => {
  await page.goto(`${setting.proxyUrl}/`);
  await follow(panel(page, "Services").getByRole("link", { name: "storefront", exact: true }));
  assert.ok((await page.evaluate(() => location.href)).startsWith(`${setting.proxyUrl}/#`));
  assertBytes(await summary(page), top().total);
  const { content } = await downloadOf(page.getByRole("button", { name: "Download pprof" }));
  assert.deepEqual(content, memprofctl("export", "--service", "storefront", "--format", "pprof", "-o", "-"));
});

pageTest("names and labels stay text, in the page and in the exported file", async (page) => {
  const { oddName } = setting;
  await visit(page, { view: "explore", service: "<b>odd&amp;", by: "note" });
  await page.getByRole("application").press("ArrowDown");
  assert.equal(await page.locator(".tooltip .name").textContent(), oddName);
  assert.equal(await page.locator("button.key").textContent(), oddName);
  assert.equal(await page.locator("main :is(img, b, script)").count(), 0);

  const file = memprofctl("export", "--service", "<b>odd&amp;", "--format", "html", "-o", "-");
  await page.goto(`data:text/html;base64,${file.toString("base64")}`);
  await page.getByRole("application").press("ArrowDown");
  assert.equal(await page.locator(".tooltip .name").textContent(), oddName);
  assert.equal(await page.getByRole("heading").textContent(), "<b>odd&amp;");
});

pageTest("a page of another site can neither read nor write", async (page) => {
  const other = createServer((_, response) => response.setHeader("Content-Type", "text/html").end("<p>another site"));
  await once(other.listen(0, "127.0.0.1"), "listening");
  const before = answerOf("status").store.profiles;
  try {
    await page.goto(`http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (other.address()).port}`);
    const read = await page.evaluate(async (url) => {
      const body = "heap profile: 1: 8 [1: 8] @ heapprofile\n1: 8 [1: 8] @ 0x1\n\nMAPPED_LIBRARIES:\n";
      for (const target of ["upload/dumps?service=other", "delete?service=storefront"])
        await fetch(`${url}/api/v1/${target}`, {
          method: "POST",
          mode: "no-cors",
          body: target.includes("dumps") ? body : null,
        }).catch(() => null);
      return fetch(`${url}/api/v1/services`).then(
        (response) => response.text(),
        () => null,
      );
    }, setting.url);
    assert.equal(read, null);
    assert.equal(answerOf("status").store.profiles, before);
  } finally {
    other.close();
  }
});
