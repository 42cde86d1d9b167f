// Cold memory, and the way from it to clang.
import assert from "node:assert/strict";
import { execFileSync, execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { settled } from "./browsers.js";
import {
  answerOf,
  assertBytes,
  box,
  choose,
  copied,
  downloadOf,
  drag,
  enter,
  fact,
  figuresOf,
  flagsOf,
  memprofctl,
  pageTest,
  panel,
  param,
  pointAt,
  rowsOf,
  setting,
  untilMoved,
  visit,
} from "./support.js";

const IDLE = { view: "cold", service: "idle" };
const ONE_RUN = 1830 * 1024; // 1 KiB, 2 KiB, and so on up to 60

/**
 * Saves the profile, and compiles with the flags from the clipboard.
 * @param {import("playwright-core").Page} page
 */
async function buildAsShown(page) {
  const { name, content } = await downloadOf(page.getByRole("button", { name: "Download profile" }));
  writeFileSync(join(setting.folder, name), content);
  const flags = await copied(page.locator("main"));
  execSync(`clang++-22 -O2 "$SOURCE" ${flags} -o idle`, {
    cwd: setting.folder,
    env: { ...process.env, SOURCE: setting.coldSource },
  });
  return { flags, program: join(setting.folder, "idle") };
}

pageTest("cold memory follows the thresholds as they are moved", async (page) => {
  const check = async () => {
    await settled(page);
    const flags = await flagsOf(page, "cold-lifetime", "cold-density");
    const { classes } = answerOf("cold", "--service", "storefront-memprof", ...flags);
    assertBytes(await page.locator(".figures dd").first().textContent(), classes.cold.bytes);
    assert.equal(await page.locator("circle.cold").count(), classes.cold.contexts);
    assert.equal(await page.locator("circle.warm").count(), classes.notcold.contexts);
    await pointAt(box(page, "all"));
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
  const { flags, program } = await buildAsShown(page);
  assert.match(flags, /lifetime-cold-threshold=0 .*density-cold-threshold=0.063/);
  const calls = execFileSync("nm", ["--undefined-only", "--demangle", program]).toString();
  assert.deepEqual(calls.match(/operator new.*/g), ["operator new[](unsigned long, __hot_cold_t)"]);
});

pageTest("a run of the hinted build shows which hints arrived", async (page) => {
  await visit(page, { ...IDLE, "cold-lifetime": "0s" });
  const build = panel(page, "Build with these hints");
  assert.deepEqual(await figuresOf(build), {});
  const { program } = await buildAsShown(page);
  const run = ["run", "--service", "hinted", "--touch", "--sample-bytes", "1", "--", program, "hold"];
  execFileSync(setting.memprofctl, ["--socket", setting.socket, ...run]);
  await visit(page, { view: "cold", service: "hinted", "cold-lifetime": "0s" });
  const { check } = answerOf("cold", "--service", "hinted", "--cold-lifetime", "0s");
  const figures = await figuresOf(build);
  assertBytes(figures.Delivered, check.delivered_bytes);
  assertBytes(figures.Missed, check.missed_bytes);
  assertBytes(figures["Hinted, but not cold"], check.wrong_bytes);
  assert.equal(check.delivered_bytes + check.wrong_bytes, ONE_RUN);
});

pageTest("each kind of build shows what it gets, and has the flags of memprofctl", async (page) => {
  await visit(page, { view: "cold", service: "storefront-memprof", "cold-lifetime": "0s" });
  const build = panel(page, "Build with these hints");
  const { remedies } = answerOf("cold", "--service", "storefront-memprof", "--cold-lifetime", "0s");
  const rows = await rowsOf(build);
  assert.equal(rows.length, 4);
  rows.forEach((cells, index) => assertBytes(cells[1], remedies[index].bytes));
  await untilMoved(page, () => build.getByLabel("ThinLTO", { exact: true }).click());
  await choose(page, "clang", "19");
  const { name, content } = await downloadOf(page.getByRole("button", { name: "Download profile" }));
  const path = join(setting.folder, name);
  writeFileSync(path, content);
  // It refuses a profile that this clang cannot read.
  const { flags } = answerOf(
    "flags",
    "--clang",
    "19",
    "--thinlto",
    "--cold-lifetime",
    "0s",
    "--cold-density",
    "0.05",
    path,
  );
  assert.equal(await copied(build), flags.join(" ").replace(path, name));
});

pageTest("cold memory shows what the snapshot holds, until another selection is made", async (page) => {
  const check = async (/** @type {number} */ runs) => {
    assertBytes((await figuresOf(page.locator("main"))).Cold, runs * ONE_RUN);
    await pointAt(box(page, "all"));
    assertBytes(await fact(page, "Cold"), runs * ONE_RUN);
  };
  await visit(page, { view: "cold", service: "tracks", "cold-lifetime": "0s" });
  assert.match((await page.locator(".origin").textContent()) ?? "", /the next snapshot holds: track!=canary/);
  await check(1);
  await choose(page, "Time", "24h");
  assert.match((await page.locator(".origin").textContent()) ?? "", /your own selection/);
  assert.doesNotMatch((await page.locator(".tooltip:visible").allTextContents()).join(), /1\.79 MiB \(96/);
  await check(2);
  await untilMoved(page, () => page.getByRole("button", { name: "Show the snapshot's" }).click());
  await check(1);

  await enter(page.getByLabel("Lifetime ≥"), "");
  const { content } = await downloadOf(page.getByRole("button", { name: "Download profile" }));
  assert.deepEqual(content, memprofctl("snapshots", "--service", "tracks", "-o", "-"));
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
