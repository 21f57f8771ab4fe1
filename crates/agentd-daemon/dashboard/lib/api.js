// Requests to the daemon. Paths are relative, so a proxy can put the dashboard in any folder.

import { logOut, storedToken } from "./login.js";

/** @import { components } from "../types" */
/** @typedef {components["schemas"]} Api */

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {object} [body]
 * @property {string | null} [token]
 * @property {AbortSignal} [signal]
 * @property {number} [patience] How many seconds of silence mean that the connection is dead.
 */

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error @returns {error is ApiError} */
export function isEditedRecord(error) {
  return error instanceof ApiError && error.status === 409;
}

/**
 * The answer's bytes as they come. Every request is made here, because only fetch sends the token.
 * @param {string} path @param {Options} [options] @returns {AsyncGenerator<Uint8Array<ArrayBuffer>>}
 */
async function* receive(path, options = {}) {
  const { method, body, token = storedToken(), signal, patience = 10 } = options;
  const line = new AbortController();

  /** @template T @param {Promise<T>} step @returns {Promise<T>} */
  const inTime = async (step) => {
    const timer = setTimeout(() => line.abort(), patience * 1000);
    try {
      return await step;
    } catch {
      throw new ApiError(0, "The daemon does not answer.");
    } finally {
      clearTimeout(timer);
    }
  };

  try {
    const sent = fetch(`v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
      signal: AbortSignal.any(signal ? [signal, line.signal] : [line.signal]),
    });
    const response = await inTime(sent);

    if (!response.ok) {
      const { status } = response;
      const { error } = await inTime(response.json()).catch(() => ({}));
      if (status === 401 && token === storedToken()) logOut();
      if (status === 409) dispatchEvent(new Event("edited-record"));
      throw new ApiError(status, error ?? `The server answered ${status}.`);
    }

    const reader = response.body?.getReader();
    while (reader) {
      const { done, value } = await inTime(reader.read());
      if (done) return;
      yield value;
    }
  } finally {
    line.abort();
  }
}

/** @param {string} path @param {Options} [options] @returns {AsyncGenerator<string>} */
export async function* texts(path, options) {
  const decoder = new TextDecoder();
  for await (const bytes of receive(path, options)) yield decoder.decode(bytes, { stream: true });
}

/** @param {string} path @param {Options} [options] @returns {Promise<any>} */
export async function get(path, options) {
  let json = "";
  for await (const text of texts(path, options)) json += text;
  return JSON.parse(json);
}

/** @param {string} path @param {object} [body] @param {Options} [options] @returns {Promise<any>} */
export async function post(path, body = {}, options = {}) {
  try {
    return await get(path, { method: "POST", body, patience: 15, ...options });
  } finally {
    // A request whose answer is lost may have been carried out too.
    dispatchEvent(new Event("changed"));
  }
}

/**
 * Server-sent events, in the form that the daemon writes: one line of JSON each.
 * @param {string} path @param {AbortSignal} signal
 * @returns {AsyncGenerator<{ name: string, data: any }>}
 */
export async function* events(path, signal) {
  let unfinished = "";
  for await (const text of texts(path, { signal })) {
    const blocks = (unfinished + text).split("\n\n");
    unfinished = blocks.pop() ?? "";
    for (const block of blocks) {
      const lines = block.split("\n");
      /** @param {string} start */
      const field = (start) => lines.find((line) => line.startsWith(start))?.slice(start.length);
      const [name, data] = [field("event: "), field("data: ")];
      if (name && data) yield { name, data: JSON.parse(data) };
    }
  }
}

/** @param {string} path @param {string} name @returns {Promise<void>} */
export async function download(path, name) {
  // The browser keeps blobs outside of the page's memory.
  const parts = [];
  for await (const bytes of receive(path)) parts.push(new Blob([bytes]));

  const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {Record<string, string | number | boolean | null | undefined>} fields @returns {string} */
export function query(fields) {
  const given = Object.entries(fields).filter(([, value]) => value);
  return new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
}
