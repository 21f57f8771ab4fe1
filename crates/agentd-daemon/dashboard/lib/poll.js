// Loading again and again, and the banner for as long as any of that fails.

import { find } from "./dom.js";

/** @type {Map<unknown, string>} */
const troubles = new Map();

/** @param {unknown} source @param {string} problem Empty once it is over. */
function report(source, problem) {
  if (problem) troubles.set(source, problem);
  else troubles.delete(source);

  const [first] = troubles.values();
  const [banner, text] = [find("#trouble"), first ? `${first} Trying again…` : ""];
  banner.hidden = !first;
  if (banner.textContent !== text) banner.textContent = text;
}

/**
 * Calls `load` now, after each action, and every `seconds` while the page is in view.
 * @param {AbortSignal} signal @param {number} seconds
 * @param {() => Promise<"done" | void>} load
 * @returns {Promise<void>}
 */
export async function poll(signal, seconds, load) {
  signal.addEventListener("abort", () => report(load, ""));
  let isDone = false;
  for (let isFirst = true; !signal.aborted && !isDone; isFirst = false) {
    const round = new AbortController();
    const due = new Promise((resolve) => {
      addEventListener("changed", resolve, { signal: round.signal });
      document.addEventListener("visibilitychange", resolve, { signal: round.signal });
      setTimeout(resolve, seconds * 1000);
    });

    if (isFirst || !document.hidden) {
      try {
        isDone = (await load()) === "done";
        report(load, "");
      } catch (error) {
        if (!signal.aborted) report(load, /** @type {Error} */ (error).message);
      }
    }
    await due;
    round.abort();
  }
}
