// Text for a terminal, with a button that copies it.
import { hasToken } from "./api.js";
import { fill, html } from "./dom.js";

const COPIED_MS = 1500;

/** @param {string} word */
function shellWord(word) {
  return /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", String.raw`'\''`)}'`;
}

/** @param {string[]} words */
export function commandLine(words) {
  const text = html(
    "pre",
    {},
    words.flatMap((word, index) => [index > 0 && " ", html("span", {}, shellWord(word))]),
  );
  // navigator.clipboard is missing where the page is served without TLS.
  const copy = () => {
    getSelection()?.selectAllChildren(text);
    if (!document.execCommand("copy")) return;
    fill(button, "Copied");
    setTimeout(() => fill(button, "Copy"), COPIED_MS);
  };
  const button = html("button", { onclick: copy, "data-key": "copy" }, "Copy");
  return html("div", { class: "command" }, text, button);
}

/**
 * A memprofctl command for the daemon that serves this page.
 * @param {...string} words
 */
export function memprofctlLine(...words) {
  const server = new URL(".", location.href).href.replace(/\/$/, "");
  return commandLine([
    "memprofctl",
    "--server",
    server,
    ...(hasToken() ? ["--token-file", "TOKEN_FILE"] : []),
    ...words,
  ]);
}
