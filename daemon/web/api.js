// The daemon's JSON API, and the token that opens it.
import { html } from "./dom.js";
import { encode } from "./state.js";

/** @typedef {import("./state.js").Values} Values */

const TOKEN_KEY = "memprofd-token";
const UNAUTHORIZED = 401;
const FORBIDDEN = 403;

/** The question itself is wrong, so asking it again is no use. */
export class Mistake extends Error {}

/** Fires "denied", with the daemon's reason as its detail, when another token is needed. */
export const access = new EventTarget();

// Signing in or out holds for every tab, and a tab that is signed out must not keep what it shows.
addEventListener("storage", ({ key }) => (key === TOKEN_KEY || key === null) && location.reload());

export function hasToken() {
  return localStorage.getItem(TOKEN_KEY) !== null;
}

/** @param {string | null} token */
export function setToken(token) {
  if (token) localStorage.setItem(TOKEN_KEY, token);
  else localStorage.removeItem(TOKEN_KEY);
}

/**
 * @param {string} command
 * @param {Values} params
 * @param {AbortSignal} [signal]
 */
async function request(command, params, signal) {
  /** @type {HeadersInit} */
  const headers = hasToken() ? { Authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` } : {};
  const response = await fetch(`api/v1/${command}?${encode(params)}`, { headers, signal }).catch((cause) => {
    throw new Error("The daemon does not answer. Is it running?", { cause });
  });
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const message = answer?.error?.message ?? `The server answered with HTTP status ${response.status}.`;
  if (response.status === UNAUTHORIZED || (response.status === FORBIDDEN && hasToken()))
    access.dispatchEvent(new CustomEvent("denied", { detail: message }));
  throw answer?.error?.cause === "usage" ? new Mistake(message) : new Error(message);
}

/**
 * Aborting also stops the query in the daemon.
 * @param {string} command
 * @param {Values} params
 * @param {AbortSignal} [signal]
 */
export async function ask(command, params, signal) {
  return (await request(command, params, signal)).json();
}

/**
 * Saves the file that a command gives. A plain link would not carry the token.
 * @param {string} command
 * @param {Values} params
 */
export async function download(command, params) {
  const response = await request(command, params);
  const name = response.headers.get("Content-Disposition")?.split("''")[1] ?? command;
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  html("a", { href, download: decodeURIComponent(name) }).click();
  URL.revokeObjectURL(href);
}
