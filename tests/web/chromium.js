// Starts the installed Chromium, which CHROMIUM may name, and waits for the page.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launchChromium() {
  const executablePath = process.env.CHROMIUM ?? execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic", "--no-proxy-server"] });
}

/**
 * Waits until every panel has its answer and has been painted.
 * @param {import("playwright-core").Page} page
 */
export async function settled(page) {
  await page.evaluate(async () => {
    const frame = () => new Promise(requestAnimationFrame);
    do await frame();
    while (!document.querySelector("main .panel") || document.querySelector("[aria-busy]"));
    await frame();
    await frame();
  });
}
