// Every view, with its numbers checked against memprofctl's.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { settled } from "./chromium.js";
import {
  answerOf,
  assertBytes,
  box,
  downloadOf,
  drag,
  fact,
  memprofctl,
  pageTest,
  panel,
  param,
  rowsOf,
  setting,
  useBrowser,
  visit,
} from "./support.js";

/** @typedef {import("playwright-core").Page} Page */

const SHOP = { view: "explore", service: "storefront" };

/**
 * @param {{rows: any[]}} answer
 * @param {string} name
 */
function rowOf({ rows }, name) {
  return rows.find((row) => row.name.startsWith(`${name}(`)) ?? assert.fail(`no row for ${name}`);
}

/** @param {...string} flags */
function top(...flags) {
  return answerOf("top", "--service", "storefront", "--skip-std", "--limit", "0", ...flags);
}

/** @param {Page} page */
function summary(page) {
  return page.locator(".flame-summary").textContent();
}

useBrowser();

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
  await page.getByRole("link", { name: "storefront", exact: true }).click();
  await settled(page);
  assertBytes(await summary(page), top().total);
});

pageTest("a token opens an empty store, which shows how to fill it", async (page) => {
  await page.goto(setting.emptyUrl);
  await page.getByLabel("Token").fill("wrong");
  await page.keyboard.press("Enter");
  await page.getByRole("alert").getByText("does not know this token").waitFor();
  await page.getByLabel("Token").fill(setting.token);
  await page.keyboard.press("Enter");
  await page.getByText(`memprofctl --server ${setting.emptyUrl} --token-file TOKEN_FILE push`).first().waitFor();
  for (const tab of await page.getByRole("navigation").getByRole("link").all()) {
    await tab.click();
    await settled(page);
    assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  }
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
});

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
  const ranged = top(...flags, "--since", param(page, "since"), "--until", param(page, "until")).total;
  assert.ok(ranged > 0 && ranged < top(...flags).total);
  assertBytes(await summary(page), ranged);

  await page.reload();
  await settled(page);
  assertBytes(await summary(page), ranged);
  await page.goBack();
  await settled(page);
  assertBytes(await summary(page), top(...flags).total);
  assert.equal(await page.getByLabel("Since").inputValue(), "");
});

pageTest("zoom, search, inversion and the table work together", async (page) => {
  await visit(page, SHOP);
  const answer = top();
  await box(page, "shop::Catalog::load").click();
  await settled(page);
  assertBytes((await summary(page))?.split("zoomed to ")[1] ?? "", rowOf(answer, "shop::Catalog::load").cum);
  assert.equal(await box(page, "shop::Server::serve").count(), 0);
  assert.match((await page.locator("tr.picked").textContent()) ?? "", /shop::Catalog::load/);
  await page.goBack();
  await settled(page);

  await page.keyboard.press("/");
  await page.keyboard.type("QUOTE_price");
  const quote = rowOf(answer, "shop::Server::quote_price");
  assertBytes((await summary(page))?.split(" · ")[1].replace("at least ", "") ?? "", quote.cum);
  assert.equal(await page.locator(".box:not(.missed)").count(), 2);
  await page.getByRole("button", { name: "shop::Server::quote_price" }).click();
  assert.equal(await page.locator(".box.picked").count(), 2);
  await page.getByLabel("Search").fill("");

  await page.getByRole("button", { name: "Total" }).click();
  await page.getByLabel("Inverted").check();
  await settled(page);
  assertBytes((await rowsOf(panel(page, "Top functions")))[0][1], top("--sort", "cum").rows[0].cum);
  await page.getByRole("application").press("ArrowDown");
  assert.equal(await page.locator(".tooltip .name").textContent(), answer.rows[0].name);
  assertBytes(await fact(page, "Total"), answer.rows[0].flat);
  await page.keyboard.press("Enter");
  assert.notEqual(param(page, "zoom"), "");
  await page.keyboard.press("Escape");
  assert.equal(param(page, "zoom"), "");
});

pageTest("two versions and two ranges differ as diff says", async (page) => {
  /** @param {...string} flags */
  const check = async (...flags) => {
    await settled(page);
    const diff = answerOf("diff", "--service", "storefront", "--skip-std", "--limit", "0", ...flags);
    const figures = await page.locator(".figures dd").allTextContents();
    [diff.base_total, diff.total, diff.change].forEach((bytes, index) => assertBytes(figures[index], bytes));
    await box(page, "shop::Server::render_page").hover();
    assertBytes(await fact(page, "Change"), rowOf(diff, "shop::Server::render_page").cum_change);
  };
  await visit(page, { ...SHOP, view: "compare" });
  await page.getByLabel("Compare", { exact: true }).selectOption("version");
  await page.waitForURL(/base-where/);
  const versions = ["--base-where", "version=1.9", "--where", "version=2.0"];
  await check(...versions);
  assert.match((await box(page, "shop::Server::render_page").getAttribute("class")) ?? "", /grew/);
  assert.match((await box(page, "shop::Catalog::build_index").getAttribute("class")) ?? "", /shrank/);
  await page.getByLabel("Divide by").selectOption("process");
  await check(...versions, "--per", "process");

  await visit(page, { ...SHOP, view: "compare" });
  await drag(panel(page, "Base").getByRole("img"), [0.15, 0.5], [0.4, 0.5]);
  await drag(panel(page, "Compared").getByRole("img"), [0.7, 0.5], [0.9, 0.5]);
  await check(...["base-since", "base-until", "since", "until"].flatMap((name) => [`--${name}`, param(page, name)]));
});

pageTest("the growing view gives the answer of leaks", async (page) => {
  await visit(page, { ...SHOP, view: "growing" });
  const leaks = answerOf("leaks", "--service", "storefront", "--skip-std", "--limit", "0").rows;
  const rows = await rowsOf(panel(page, "Stacks that keep growing"));
  assert.equal(rows.length, leaks.length);
  rows.forEach((cells, index) => assertBytes(cells[2], leaks[index].growth_bytes));
  assert.match(rows[0][0], /shop::Server::record_order/);
  await visit(page, { view: "growing" });
  assert.equal((await rowsOf(panel(page, "Stacks that keep growing")))[0][1], "storefront");
});

pageTest("every view fits a narrow window, and can be reached in it", async (page) => {
  const width = 380;
  await page.setViewportSize({ width, height: 800 });
  await visit(page, { view: "explore", service: "storefront-memprof" });
  for (const tab of (await page.getByRole("navigation").getByRole("link").all()).reverse()) {
    const place = (await tab.boundingBox()) ?? assert.fail("a tab is not shown");
    assert.ok(place.x + place.width <= width, `${await tab.textContent()} is outside the window`);
    await tab.click();
    await settled(page);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, page.url());
  }
});

pageTest("cold memory follows the thresholds as they are moved", async (page) => {
  const check = async () => {
    await settled(page);
    const flags = ["cold-lifetime", "cold-density"].flatMap((name) =>
      param(page, name) ? [`--${name}`, param(page, name)] : [],
    );
    const { classes } = answerOf("cold", "--service", "storefront-memprof", ...flags);
    assertBytes(await page.locator(".figures dd").first().textContent(), classes.cold.bytes);
    assert.equal(await page.locator("circle.cold").count(), classes.cold.contexts);
    assert.equal(await page.locator("circle.warm").count(), classes.notcold.contexts);
    await box(page, "all").hover();
    assertBytes(await fact(page, "Cold"), classes.cold.bytes);
    return classes.cold.bytes;
  };
  await visit(page, { view: "cold", service: "storefront-memprof" });
  assert.equal(await check(), 0);
  await drag(page.locator(".threshold.upright .grip"), [0.5, 0.3], [-30, 0.3]);
  assert.equal(param(page, "cold-lifetime"), "0s");
  assert.ok((await check()) >= 60 * 48 * 1024);
  await page.getByRole("slider", { name: "access density" }).press("ArrowUp");
  assert.equal(param(page, "cold-density"), "0.063");
  await check();
});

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

pageTest("missing symbols and the doctor's findings are shown", async (page) => {
  await visit(page, { view: "doctor", service: "stripped" });
  const { findings } = answerOf("doctor", "--service", "stripped");
  assert.ok(findings.length > 0);
  for (const { fix } of findings) {
    await panel(page, "Findings").getByText(fix.replaceAll("`", "")).first().waitFor();
  }
  await panel(page, "Missing symbols")
    .locator("code", { hasText: "0102030405060708090a0b0c0d0e0f1011121314" })
    .waitFor();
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

pageTest("the exported file needs nothing else", async (page) => {
  await page.context().setOffline(true);
  const file = memprofctl("export", "--service", "storefront", "--skip-std", "--format", "html", "-o", "-");
  await page.setContent(file.toString());
  const answer = top();
  assertBytes(await summary(page), answer.total);
  await box(page, "shop::Server::browse").click();
  assertBytes((await summary(page))?.split("zoomed to ")[1] ?? "", rowOf(answer, "shop::Server::browse").cum);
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

pageTest("loading, errors and an empty selection are explained", async (page) => {
  await visit(page, { ...SHOP, since: "soon" });
  assert.match((await panel(page, "Flame graph").getByRole("alert").textContent()) ?? "", /--since/);
  assert.equal(await page.getByRole("button", { name: "Try again" }).count(), 0);
  await visit(page, { ...SHOP, where: "region=mars" });
  assert.match((await page.getByRole("note").first().textContent()) ?? "", /region=mars/);

  const asked = new Promise((resolve) => page.route("**/flame?*", resolve, { times: 1 }));
  await page.getByRole("button", { name: "Remove region=mars" }).click();
  const route = await asked;
  assert.equal(await panel(page, "Flame graph").getAttribute("aria-busy"), "true");
  await route.abort();
  await page.getByRole("button", { name: "Try again" }).click();
  await settled(page);
  assertBytes(await summary(page), top().total);
});

pageTest("light and dark follow the system until one is chosen", async (page) => {
  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  await visit(page, {});
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.getByRole("button", { name: "light and dark" }).click();
  await page.reload();
  assert.equal(await background(), light);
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
