// Starting a session once, however often it has to be asked for. The page chooses the session's
// id, and the daemon starts nothing new for an id that it knows.

import { post } from "../lib/api.js";

/** @typedef {{ request: string, id: string, time: number }} Attempt */

/** In the tab's storage, so that it outlasts the dialog and a reload. */
const KEY = "agentd unanswered start";
/** After this, the same request in a new dialog is meant as another run. */
const MEMORY_MILLISECONDS = 10 * 60_000;

/** `crypto.randomUUID` is missing from a page on plain HTTP. @returns {string} */
function randomId() {
  const digits = [...crypto.getRandomValues(new Uint8Array(32))].map((byte) => byte % 16);
  [digits[12], digits[16]] = [4, 8 + (digits[16] % 4)];
  const hex = digits.map((digit) => digit.toString(16)).join("");
  return hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
}

/**
 * For one dialog. The function that it returns starts a session, and goes to its page.
 * @param {string} path @returns {(fields: object) => Promise<void>}
 */
export function starter(path) {
  /** @type {Attempt | null} */
  let last = JSON.parse(sessionStorage.getItem(KEY) ?? "null");
  if (last && Date.now() - last.time > MEMORY_MILLISECONDS) last = null;

  return async (fields) => {
    const request = JSON.stringify([path, fields]);
    const id = last?.request === request ? last.id : randomId();
    last = { request, id, time: Date.now() };
    sessionStorage.setItem(KEY, JSON.stringify(last));

    await post(path, { ...fields, session_id: id });
    sessionStorage.removeItem(KEY);
    location.hash = `#/sessions/${id}`;
  };
}
