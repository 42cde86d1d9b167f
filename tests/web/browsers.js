// Starts an installed browser, and waits for the page.
import { execFileSync } from "node:child_process";
import { chromium, firefox } from "playwright-core";

/**
 * @param {string} variable of the environment, which may name another program
 * @param {string} program on PATH
 */
function find(variable, program) {
  return process.env[variable] ?? execFileSync("which", [program], { encoding: "utf8" }).trim();
}

/**
 * Neither browser looks up a name, so neither reaches anything but the tests' own servers.
 * @param {"chromium" | "firefox"} name
 * @param {string} [downloadsPath] the folder for the files that it saves
 */
export function launch(name, downloadsPath) {
  if (name === "chromium") {
    const offline = ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
    return chromium.launch({
      executablePath: find("CHROMIUM", "chromium"),
      args: ["--disable-gpu", ...offline],
      downloadsPath,
    });
  }
  const firefoxUserPrefs = {
    "network.dns.disabled": true,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": false,
    "network.connectivity-service.enabled": false,
  };
  // This channel speaks WebDriver BiDi, which an unpatched Firefox understands.
  return firefox.launch({
    channel: "moz-firefox",
    executablePath: find("FIREFOX", "firefox-esr"),
    firefoxUserPrefs,
    downloadsPath,
  });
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
