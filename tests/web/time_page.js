// node time_page.js URL
// Prints the seconds from going to the address until every panel is painted, for each of a few new tabs.
import assert from "node:assert/strict";
import { launchChromium, settled } from "./chromium.js";

const RUNS = 5;

const browser = await launchChromium();
const seconds = [];
for (let run = 0; run < RUNS; run++) {
  const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
  await page.goto(process.argv[2]);
  await settled(page);
  seconds.push((await page.evaluate(() => performance.now())) / 1000);
  assert.ok((await page.locator(".box").count()) > 1);
  assert.deepEqual(await page.getByRole("alert").allTextContents(), []);
  await page.close();
}
await browser.close();
console.log(JSON.stringify(seconds));
