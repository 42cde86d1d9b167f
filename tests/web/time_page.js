// node time_page.js URL
// For each of a few new tabs with an empty cache, prints the seconds from asking for the flame graph until it is
// painted, and from going to the address until every panel is.
import assert from "node:assert/strict";
import { launch, settled } from "./browsers.js";

const RUNS = 5;

const browser = await launch("chromium");
const seconds = [];
for (let run = 0; run < RUNS; run++) {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  await page.addInitScript(async () => {
    const frame = () => new Promise(requestAnimationFrame);
    while (!document.querySelector(".box")) await frame();
    await frame();
    performance.mark("drawn");
  });
  await page.goto(process.argv[2]);
  await page.waitForFunction(() => performance.getEntriesByName("drawn").length > 0);
  await settled(page);
  const [asked, drawn, done] = await page.evaluate(() => [
    performance.getEntriesByType("resource").find(({ name }) => name.includes("/flame?"))?.startTime ?? 0,
    performance.getEntriesByName("drawn")[0].startTime,
    performance.now(),
  ]);
  seconds.push([(drawn - asked) / 1000, done / 1000]);
  assert.ok((await page.locator(".box").count()) > 1);
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  await page.close();
}
await browser.close();
console.log(JSON.stringify(seconds));
