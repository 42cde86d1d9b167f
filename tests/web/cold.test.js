// Cold memory, and the way from it to clang.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { settled } from "./browsers.js";
import {
  answerOf,
  assertBytes,
  box,
  copied,
  drag,
  enter,
  fact,
  flagsOf,
  pageTest,
  panel,
  param,
  rowsOf,
  setting,
  visit,
} from "./support.js";

const IDLE = { view: "cold", service: "idle" };

pageTest("cold memory follows the thresholds as they are moved", async (page) => {
  const check = async () => {
    await settled(page);
    const flags = await flagsOf(page, "cold-lifetime", "cold-density");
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
  assert.equal(await param(page, "cold-lifetime"), "0s");
  assert.ok((await check()) >= 60 * 48 * 1024);
  await page.getByRole("slider", { name: "access density" }).press("ArrowUp");
  assert.equal(await param(page, "cold-density"), "0.063");
  await check();
});

pageTest("clang takes the flags that are copied after both thresholds have moved", async (page) => {
  await visit(page, IDLE);
  await drag(page.locator(".threshold.upright .grip"), [0.5, 0.3], [-30, 0.3]);
  await page.getByRole("slider", { name: "access density" }).press("ArrowUp");
  await settled(page);
  const flags = await copied(page.locator("main"));
  assert.match(flags, /lifetime-cold-threshold=0 .*density-cold-threshold=0.063/);
  execSync(`clang++-22 -O2 ${flags} -c "$SOURCE" -o idle.o`, {
    cwd: setting.folder,
    env: { ...process.env, SOURCE: setting.coldSource },
  });
});

pageTest("a threshold stays as it was typed when the other moves, and a bad one is named once", async (page) => {
  await visit(page, { ...IDLE, "cold-lifetime": "137s" });
  await page.getByRole("slider", { name: "access density" }).press("ArrowUp");
  await settled(page);
  assert.equal(await page.getByLabel("Lifetime ≥").inputValue(), "137s");
  await enter(page.getByLabel("Density <"), "thin");
  assert.deepEqual(await page.getByRole("alert").allTextContents(), ['Density: "thin" is not a number']);
  assert.ok(await page.locator(".plot circle").first().isVisible());
});

pageTest("the list of cold contexts says where it stops", async (page) => {
  await visit(page, { ...IDLE, "cold-lifetime": "0s" });
  const list = panel(page, "Largest cold contexts");
  assert.equal(await list.locator(".footer").textContent(), "These are the first 50 of 60. Show more");
  await list.getByRole("button", { name: "Show more" }).click();
  await settled(page);
  assert.equal((await rowsOf(list)).length, 60);
});
