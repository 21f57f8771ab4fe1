// Pieces that more than one page has.

import { isEditedRecord } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import {
  cost,
  dollars,
  duration,
  elapsed,
  moment,
  status,
  visible,
  waitFor,
} from "../lib/format.js";
import { poll } from "../lib/poll.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/** @param {string} title @param {Child} content @param {Child} [tools] @returns {HTMLElement} */
export function card(title, content, tools) {
  return h("section", "card", h("header", "row", h("h2", {}, title), tools), content);
}

/** @param {string} text @returns {HTMLElement} */
export function empty(text) {
  return h("p", "empty", text);
}

/** @returns {HTMLElement} */
export function loading() {
  return h("div", "stack", empty("Loading…"));
}

/**
 * Polls a part of a record. If that has been edited, the refusal takes the place of `view`'s content.
 * @param {AbortSignal} signal @param {HTMLElement} view @param {() => Promise<"done" | void>} load
 */
export function pollRecord(signal, view, load) {
  poll(signal, 1, () =>
    load().catch((error) => {
      if (!isEditedRecord(error)) throw error;
      fill(view, h("p", "note bad prose", `Not shown: ${visible(error.message)}.`));
      return "done";
    }),
  );
}

/** @param {Api["Session"]} session @returns {HTMLElement} */
export function badge(session) {
  const { label, tone } = status(session);
  return h("span", `badge ${tone}`, label);
}

/** @param {string} id @returns {HTMLElement} */
export function sessionLink(id) {
  return h("a", { className: "mono", href: `#/sessions/${id}` }, id.slice(0, 8));
}

/** @param {Api["Session"][]} sessions @param {string} ifNone @returns {HTMLElement} */
export function sessionTable(sessions, ifNone) {
  if (!sessions.length) return empty(ifNone);
  /** @param {Api["Session"]} session */
  const row = (session) => {
    const subject = session.title ?? session.request?.slice(0, 300);
    const task = [session.work_unit, subject].filter(Boolean).join(": ");
    const [time, wait] = [elapsed(session), session.waits_for];
    return h(
      "tr",
      {},
      h("td", {}, sessionLink(session.session_id)),
      h("td", {}, session.profile),
      h("td", {}, badge(session)),
      h("td", "wide", visible(wait ? `${task} (waiting ${waitFor(wait)})` : task)),
      h("td", "dim extra", session.trigger),
      h("td", "dim", moment(session.start_timestamp ?? session.queued_timestamp)),
      h("td", "dim number", time !== undefined && duration(time)),
      h("td", "dim number", cost(session) > 0 && dollars(cost(session))),
    );
  };
  const names = ["Session", "Profile", "Status", "Task", "Trigger", "Started", "Time", "Cost"];
  const head = names.map((name, index) => h("th", index > 5 ? "number" : "", name));
  return h(
    "table",
    "sessions",
    h("thead", {}, h("tr", {}, head)),
    h("tbody", {}, sessions.map(row)),
  );
}
