// Asks for a token.
import { hasToken, setToken } from "./api.js";
import { html } from "./dom.js";
import { notice } from "./panel.js";

/**
 * @param {string} reason why the daemon refused
 * @param {() => void} onSignIn
 */
export function signInForm(reason, onSignIn) {
  const input = html("input", {
    type: "password",
    required: true,
    "aria-label": "Token",
    pattern: String.raw`\s*[\w.~+\/=\-]+\s*`,
    title: "Letters, digits and -._~+/=",
  });
  /** @param {SubmitEvent} event */
  const submit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    onSignIn();
  };
  return html(
    "form",
    { class: "panel sign-in", onsubmit: submit },
    html("h2", {}, "This daemon needs a token"),
    html("p", { class: "dim" }, "Enter one with the right to read. This browser keeps it until you sign out."),
    hasToken() && notice("error", reason),
    input,
    html("button", { class: "primary" }, "Sign in"),
  );
}

export function signOut() {
  setToken(null);
  location.reload();
}
