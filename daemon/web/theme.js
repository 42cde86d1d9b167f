// Light or dark: the system's choice, until the reader makes another.
import { html } from "./dom.js";

const THEME_KEY = "memprofd-theme";

export function themeButton() {
  const { dataset } = document.documentElement;
  dataset.theme = localStorage.getItem(THEME_KEY) ?? "";
  const flip = () => {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const next = (dataset.theme || system) === "dark" ? "light" : "dark";
    dataset.theme = next === system ? "" : next;
    localStorage.setItem(THEME_KEY, dataset.theme);
  };
  return html("button", { onclick: flip, title: "Light or dark", "aria-label": "Switch between light and dark" }, "◐");
}
