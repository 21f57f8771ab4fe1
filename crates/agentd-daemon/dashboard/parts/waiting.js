// What waits for a person. A click must land on what was read, so rows keep their places: a new
// one goes to the end, and one that is settled stays for a while and shows its result.

import { get, post } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { count, visible } from "../lib/format.js";
import { attempt, sendForm, toast } from "./actions.js";
import { card, sessionLink } from "./common.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/**
 * @typedef {{ key: string, session_id: string, profile: string } & (
 *   | { kind: "question", id: string, text: string }
 *   | { kind: "stall" }
 *   | { kind: "connection", number: number, target: string }
 *   | { kind: "push", number: number }
 *   | { kind: "pushing" }
 *   | { kind: "failed push", reason: string }
 * )} Need
 * @typedef {{ label: string, tone: string }} Result
 * @typedef {{ element: HTMLElement, need: Need, result?: Result, goneAt?: number, draft?: string }} Row
 */

const LINGER_MILLISECONDS = 30_000;
/** So that a remote that is down for a week leaves room for the rest of the page. */
const MOST_FAILED_PUSHES = 10;
const PUSH_PATIENCE_SECONDS = 60;

/** @type {Result} */
const GONE = { label: "no longer waits", tone: "idle" };

/** @param {Api["Session"]} session @returns {Need[]} */
function needsOfSession({ session_id, profile, questions, question_ids, stalled, publication }) {
  const who = { session_id, profile };
  const [id, text] = [question_ids?.[0], questions?.[0]];
  if (id && text)
    return [{ ...who, key: `question ${session_id} ${id}`, kind: "question", id, text }];
  if (stalled) return [{ ...who, key: `stall ${session_id}`, kind: "stall" }];

  const push = { ...who, key: `push ${session_id}` };
  switch (publication?.status) {
    case "waiting":
      return [{ ...push, kind: "push", number: publication.number }];
    case "pushing":
      return [{ ...push, kind: "pushing" }];
    case "failed":
      return [{ ...push, kind: "failed push", reason: publication.reason }];
    default:
      return [];
  }
}

/** A push is known from its session, which also says how it went. @param {Api["Approval"]} approval @returns {Need[]} */
function needsOfApproval(approval) {
  if (approval.kind !== "connection") return [];
  const { session_id, profile, number, host, port } = approval;
  const key = `connection ${session_id} ${number}`;
  return [{ session_id, profile, key, kind: "connection", number, target: `${host}:${port}` }];
}

/**
 * `show` returns how many things wait.
 * @returns {{ element: HTMLElement, show: (sessions: Api["Session"][], approvals: Api["Approval"][]) => number }}
 */
export function waitingList() {
  const [list, more] = [h("ul", "list"), h("p", { className: "empty", hidden: true })];
  const element = Object.assign(card("Waiting for you", [list, more]), { hidden: true });
  /** @type {Map<string, Row>} */
  const rows = new Map();

  /** @param {Need} need */
  const deservesRow = ({ kind }) => {
    if (kind !== "failed push") return kind !== "pushing";
    const shown = [...rows.values()].filter((row) => row.need.kind === kind && !row.goneAt);
    return shown.length < MOST_FAILED_PUSHES;
  };

  /** @param {Row} row */
  const hasLingered = ({ goneAt, draft, result }) => {
    const holdsUnsentText = draft && !result;
    return goneAt && Date.now() - goneAt > LINGER_MILLISECONDS && !holdsUnsentText;
  };

  /** @param {Api["Session"][]} sessions @param {Api["Approval"][]} approvals */
  const show = (sessions, approvals) => {
    const needs = [...sessions.flatMap(needsOfSession), ...approvals.flatMap(needsOfApproval)];

    for (const [key, row] of rows) {
      const need = needs.find((need) => need.key === key);
      row.need = need ?? row.need;
      row.goneAt = need ? undefined : (row.goneAt ?? Date.now());
      draw(row);
      if (hasLingered(row) && !element.matches(":hover")) {
        row.element.remove();
        rows.delete(key);
      }
    }

    for (const need of needs) {
      if (rows.has(need.key) || !deservesRow(need)) continue;
      const row = { element: h("li", "stack"), need };
      rows.set(need.key, row);
      draw(row);
      list.append(row.element);
    }

    const waiting = needs.filter(({ kind }) => kind !== "pushing");
    const unseen = waiting.filter(({ key }) => !rows.has(key)).length;
    more.hidden = !unseen;
    more.textContent = `${count(unseen, "more session")} could not push.`;
    element.hidden = !rows.size;
    return waiting.length;
  };
  return { element, show };
}

/** @param {Row} row */
function draw(row) {
  const { element, need } = row;
  const result = row.result ?? (row.goneAt ? GONE : undefined);

  /** @param {Result | undefined} outcome */
  const settle = (outcome) => {
    row.result = outcome;
    draw(row);
  };

  update(element, [need, result], () => {
    // If the row shrank, the next would move up under the pointer.
    element.style.minHeight = `${element.getBoundingClientRect().height}px`;
    row.draft = element.querySelector("input")?.value ?? row.draft;

    const end = result ? h("span", `badge ${result.tone}`, result.label) : choices(need, settle);
    const who = [sessionLink(need.session_id), h("b", {}, need.profile)];
    return [
      h("div", "row", who, h("p", "prose", wish(need)), h("div", "row end choices", end)),
      need.kind === "failed push" && !result && h("p", "note bad prose", visible(need.reason)),
      need.kind === "question" && [
        h("p", "prose", visible(need.text)),
        result
          ? row.draft && h("p", "prose dim", `You wrote: ${row.draft}`)
          : sendForm("Your answer", "Answer", async (text) => {
              await post(`tasks/${need.session_id}/say`, { text, question_id: need.id });
              settle({ label: "answered", tone: "good" });
            }),
      ],
    ];
  });
}

/** @param {Need} need @returns {Child} */
function wish(need) {
  const changes = h("a", { href: `#/sessions/${need.session_id}/diff` }, "its changes");
  switch (need.kind) {
    case "question":
      return "asks:";
    case "stall":
      return "has stalled: it has had no output and no traffic for a while";
    case "connection":
      return ["wants to reach ", h("code", {}, need.target)];
    case "push":
    case "pushing":
      return ["wants to push ", changes, " to a branch"];
    case "failed push":
      return ["could not push ", changes];
  }
}

/** @param {Need} need @param {(result: Result | undefined) => void} settle @returns {Child} */
function choices(need, settle) {
  // One lock for both buttons, so that a row gets one decision.
  const pair = h("div", "row");
  /** @param {string} label @param {string} className @param {() => Promise<Result | undefined>} decide */
  const add = (label, className, decide) => {
    const onclick = () => attempt(() => decide().then(settle), pair);
    pair.append(h("button", { type: "button", className, name: label, onclick }, label));
  };
  /** @param {string} path @param {string} label @param {string} tone @param {string} [method] */
  const sending =
    (path, label, tone, method = "POST") =>
    async () => {
      await post(path, {}, { method });
      return { label, tone };
    };

  const { session_id: id } = need;
  switch (need.kind) {
    case "connection":
      add("Deny", "", sending(`approvals/${need.number}/deny`, "denied", "idle"));
      add("Approve", "primary", sending(`approvals/${need.number}/approve`, "approved", "good"));
      return pair;
    case "push":
      add("Deny", "", sending(`approvals/${need.number}/deny`, "denied", "idle"));
      add("Approve", "primary", () => push(id, `approvals/${need.number}/approve`));
      return pair;
    case "failed push":
      add("Give up", "", sending(`sessions/${id}/publish`, "given up", "idle", "DELETE"));
      add("Push again", "primary", () => push(id, `sessions/${id}/publish`));
      return pair;
    case "pushing":
      return h("span", "badge live", "pushing");
    default:
      return null;
  }
}

/** A push that fails has no result, because it goes on waiting. @param {string} id @param {string} path @returns {Promise<Result | undefined>} */
async function push(id, path) {
  await post(path, {}, { patience: PUSH_PATIENCE_SECONDS });
  /** @type {Api["Session"]} */
  const { publication } = await get(`sessions/${id}`);
  if (publication?.status === "failed") toast("The push failed.");
  return publication?.status === "published" ? { label: "pushed", tone: "good" } : undefined;
}
