// Whether a session's record is as it was sealed.

import { get } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { poll } from "../lib/poll.js";

/** @import { Api } from "../lib/api.js" */

/** The first check reads the whole record. */
const PATIENCE_SECONDS = 120;

/**
 * `verdict` is for the seal's card, and `alarm` for the top of the page.
 * @param {AbortSignal} signal
 * @returns {{ verdict: HTMLElement, alarm: HTMLElement, show: (session: Api["Session"]) => void }}
 */
export function sealCheck(signal) {
  const verdict = h("div", "stack", h("p", "dim", "The record is sealed when the session ends."));
  const alarm = h("p", { className: "note bad prose", role: "alert", hidden: true });
  let isStarted = false;

  // The record may have been edited while the reader looked elsewhere.
  let [asked, answered] = [1, 0];
  const askAgain = () => (asked += 1);
  addEventListener("edited-record", askAgain, { signal });
  addEventListener("hashchange", askAgain, { signal });
  document.addEventListener("visibilitychange", askAgain, { signal });

  /** @param {Api["Session"]} session */
  const check = async ({ session_id, sequence }) => {
    if (answered === asked) return;
    const round = asked;
    /** @type {Api["Verification"]} */
    const { ok, problems } = await get(`sessions/${session_id}/verification`, {
      signal,
      patience: PATIENCE_SECONDS,
    });
    answered = round;

    alarm.hidden = ok;
    alarm.textContent = ok ? "" : `This record does not verify: ${visible(problems[0])}.`;
    fill(
      verdict,
      h(
        "div",
        "row",
        h("span", `badge ${ok ? "good" : "bad"}`, ok ? "verifies" : "does not verify"),
        h("span", "dim", `number ${sequence} in the chain`),
      ),
      problems.map((problem) => h("p", "prose", visible(problem))),
    );
  };

  /** @param {Api["Session"]} session */
  const show = (session) => {
    if (!session.sequence || isStarted) return;
    isStarted = true;
    fill(verdict, h("p", "dim", "Checking…"));
    poll(signal, 0.5, () => check(session));
  };
  return { verdict, alarm, show };
}
