// Hosts, processes, and one process. The values are those that harness/showcase.py sends for "checkout".
import assert from "node:assert/strict";
import {
  answerOf,
  choose,
  drag,
  figuresOf,
  follow,
  goBack,
  openTab,
  pageTest,
  panel,
  rowsOf,
  summary,
  untilMoved,
  visit,
} from "./support.js";

const KILLED = { view: "process", service: "checkout", process: "eu-2/200" };

pageTest("processes and hosts are ranked by memory, with their state", async (page) => {
  const listed = async () =>
    (await rowsOf(panel(page, "Processes"))).map(([name, ...cells]) => [name.slice(0, 8), ...cells.slice(0, 4)]);
  const [full, small, killed] = [
    ["eu-1/100", "running", "480 MiB", "480 MiB", "512 MiB93.8%"],
    ["eu-2/201", "running", "100 MiB", "100 MiB", "512 MiB19.5%"],
    ["eu-2/200", "killed for memory", "200 MiB", "500 MiB", "512 MiB39.1%"],
  ];
  await visit(page, { view: "processes", service: "checkout" });
  assert.deepEqual(await listed(), [full, small, killed]);
  assert.equal((await figuresOf(page.locator("main"))).Resident, "580 MiB");
  assert.deepEqual(await rowsOf(panel(page, "Hosts")), [
    ["eu-1", "1 running", "480 MiB82.8%"],
    ["eu-2", "1 running1 vanished", "100 MiB17.2%"],
  ]);
  await untilMoved(page, () => page.getByRole("button", { name: "eu-2", exact: true }).click());
  assert.deepEqual(await listed(), [small, killed]);
  await choose(page, "State", "vanished");
  assert.deepEqual(await listed(), [killed]);
  await follow(page.getByRole("link", { name: "eu-2/200" }));
  assert.match((await page.locator(".identity").textContent()) ?? "", /checkout --port 80.*host eu-2pid 200parent 1/);
  await openTab(page, "Processes");
  assert.deepEqual(await listed(), [full, small, killed]);
});

pageTest("a process shows its parts against its limit, with its peak and its end", async (page) => {
  await visit(page, KILLED);
  const chart = page.getByRole("img", { name: "Timeline" });
  assert.deepEqual(await chart.locator(":is(.limit, .mark) text").allTextContents(), [
    "limit 512 MiB",
    "peak 500 MiB",
    "killed for memory",
  ]);
  const drawn = await chart.evaluate((element) => {
    const boxOf = (/** @type {string} */ selector) =>
      /** @type {SVGGraphicsElement} */ (element.querySelector(selector)).getBBox();
    const floor = boxOf(".grid").y;
    const mibAt = (/** @type {number} */ y) => Math.round((512 * (floor - y)) / (floor - boxOf(".limit line").y));
    const { y, height } = boxOf(".mark circle");
    const tops = [0, 1, 3, 4].map((part) => mibAt(boxOf(`.series-${part} .area`).y));
    return { tops, peak: mibAt(y + height / 2) };
  });
  assert.deepEqual(drawn, { tops: [268, 288, 298, 300], peak: 500 });
  await chart.hover({ position: { x: 150, y: 100 } });
  const parts = await page.locator(".tooltip :is(dt, dd)").allTextContents();
  assert.deepEqual(parts, ["Heap", "168 MiB", "Allocator", "20.0 MiB", "Files", "10.0 MiB", "Other", "2.00 MiB"]);
});

pageTest("a click on a moment opens that profile, and so do the buttons and the address", async (page) => {
  const shown = async () => [await summary(page), (await figuresOf(panel(page, "Parts of resident memory"))).Resident];
  await visit(page, KILLED);
  assert.deepEqual(await shown(), ["168 MiB in 3 stacks", "200 MiB"]);
  await untilMoved(page, () => drag(page.getByRole("img", { name: "Timeline" }), [0.5, 0.5], [0.5, 0.5]));
  assert.deepEqual(await shown(), ["268 MiB in 3 stacks", "300 MiB"]);
  await untilMoved(page, () => page.getByRole("button", { name: "Open the peak heap" }).click());
  assert.deepEqual(await shown(), ["468 MiB in 3 stacks", "500 MiB"]);
  await goBack(page);
  await untilMoved(page, () => page.locator(".mark circle").click());
  assert.deepEqual(await shown(), ["468 MiB in 3 stacks", "500 MiB"]);
  await goBack(page);
  await openTab(page, "Explore");
  assert.equal(await summary(page), "268 MiB in 3 stacks");

  const [{ id }] = answerOf("profiles", "--process", "eu-2/201").profiles;
  await visit(page, { view: "explore", service: "checkout", profile: `${id}` });
  assert.equal(await summary(page), "68.0 MiB in 3 stacks");
});

pageTest("a process without resident memory shows its heap, and a host's name leads to the list", async (page) => {
  await visit(page, { view: "process", service: "leaker", process: "web-1/41" });
  assert.deepEqual(await page.locator(".mark text").allTextContents(), ["peak 130 MiB", "exited"]);
  assert.equal(await summary(page), "130 MiB in 2 stacks");
  await visit(page, { ...KILLED, process: "eu-2" });
  assert.equal((await rowsOf(panel(page, "Processes"))).length, 2);
});
