// Requests to the daemon. Paths are relative, so a proxy can put the dashboard in any folder.

/** @import { components } from "../types" */
/** @typedef {components["schemas"]} Api */

/** Where the token is kept. Unlike a cookie, no other port of the host gets to see it. */
export const TOKEN_KEY = `agentd ${location.pathname}`;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {RequestInit} [options] @returns {Promise<Response>} */
export async function request(path, options) {
  const proof = options?.method && { authorization: `Bearer ${localStorage.getItem(TOKEN_KEY)}` };
  const headers = { ...proof, ...options?.headers };
  const response = await fetch(`v1/${path}`, { ...options, headers }).catch(() => {
    throw new ApiError(0, "The daemon does not answer.");
  });
  if (response.ok) return response;
  if (response.status === 401 && path !== "login") dispatchEvent(new Event("logged-out"));
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error ?? `The server answered ${response.status}.`);
}

/** @param {string} path @returns {Promise<any>} */
export async function get(path) {
  return (await request(path)).json();
}

/** @param {string} path @param {object} [body] @returns {Promise<any>} */
export async function post(path, body = {}) {
  const headers = { "content-type": "application/json" };
  const answer = await request(path, { method: "POST", headers, body: JSON.stringify(body) });
  dispatchEvent(new Event("changed"));
  return answer.json();
}

/** @param {Record<string, string | number | boolean | null | undefined>} fields @returns {string} */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}

/**
 * Calls `load` now, after each action, and every `seconds` while the page is in view.
 * @param {AbortSignal} signal @param {number} seconds @param {() => Promise<unknown>} load
 * @returns {Promise<void>}
 */
export async function poll(signal, seconds, load) {
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    const round = new AbortController();
    const due = new Promise((resolve) => {
      addEventListener("changed", resolve, { signal: round.signal });
      document.addEventListener("visibilitychange", resolve, { signal: round.signal });
      setTimeout(resolve, seconds * 1000);
    });
    if (isFirst || !document.hidden) {
      const detail = await load().then(
        () => "",
        (error) => error.message,
      );
      if (!signal.aborted) dispatchEvent(new CustomEvent("trouble", { detail }));
    }
    await due;
    round.abort();
  }
}
