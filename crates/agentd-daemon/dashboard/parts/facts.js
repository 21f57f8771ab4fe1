// What is known about one session.

import { h } from "../lib/dom.js";
import {
  cost,
  count,
  dollars,
  duration,
  moment,
  size,
  status,
  usage,
  visible,
  waitFor,
} from "../lib/format.js";
import { sessionLink } from "./common.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

const MOST_HOSTS = 100;

/** Rows without a value are left out. @param {Record<string, Child>} rows @returns {HTMLElement} */
function facts(rows) {
  const given = Object.entries(rows).filter(([, value]) => value);
  return h(
    "dl",
    "facts",
    given.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/** What must not be missed. @param {Api["Session"]} session @returns {Child} */
export function notes(session) {
  const { request, reason, changes, masking, publication, agent, waits_for, successor } = session;
  /** @param {string} tone @param {string} text */
  const note = (tone, text) => h("p", `note prose ${tone}`, visible(text));
  return [
    request &&
      !agent &&
      h("p", "prose", visible(request.length > 2000 ? `${request.slice(0, 2000)}…` : request)),
    reason && note(status(session).tone, reason[0].toUpperCase() + reason.slice(1)),
    // A question has its place under "Waiting for you".
    waits_for && waits_for.kind !== "answer" && note("wait", `Waiting ${waitFor(waits_for)}`),
    successor && h("p", "prose", "The task goes on as session ", sessionLink(successor), "."),
    changes?.credentials_found.map((name) =>
      note("bad", `The changes contain the credential ${name}. Do not push them.`),
    ),
    changes?.kept_checkout &&
      note(
        "wait",
        `Not all of the work is in the record: ${changes.kept_checkout.reason}. The checkout is kept at ${changes.kept_checkout.path}.`,
      ),
    masking === "incomplete" &&
      note(
        "wait",
        "Masking is incomplete: the credentials were no longer known when the files were searched.",
      ),
    publication?.status === "withheld" &&
      note("bad", `The work is not published: ${publication.reason}`),
  ];
}

/** @param {Api["Session"]} session @returns {Child} */
export function details(session) {
  const { commit, parent, retry_of, retried_as, publication, changes, wake } = session;
  const pull = publication?.pull_request ?? session.pull_request;
  const spawner = session.ancestors?.at(-1);
  return facts({
    Title: session.title && visible(session.title),
    Trigger: session.trigger,
    "Woken by": wake && visible(`${wake.cause}: ${wake.text.slice(0, 300)}`),
    "Spawned by": spawner && sessionLink(spawner),
    After: session.after?.map((id) => [sessionLink(id), " "]),
    "Work unit": session.work_unit && visible(session.work_unit),
    Resumes: parent && !retry_of && sessionLink(parent),
    "Retry of": retry_of && sessionLink(retry_of),
    "Retried as": retried_as && sessionLink(retried_as),
    Queued: moment(session.queued_timestamp),
    Repository: visible(session.repo_url),
    From: commit && [
      session.branch && `${visible(session.branch)} at `,
      h("code", {}, commit.slice(0, 10)),
    ],
    Image: session.image,
    Model: session.agent?.model,
    Inputs: visible(session.inputs.join(", ")),
    Credentials: session.credentials.join(", "),
    Changes: changes && count(changes.files, "file"),
    "Pull request": pull && `${visible(pull.url)} (${pull.state})`,
    Push:
      publication && (publication.status === "published" ? publication.branch : publication.status),
  });
}

/** @param {Api["Session"]} session @param {{ timestamp: string, event: string, step?: string }[]} events @returns {Child} */
export function phases(session, events) {
  const marks = events.filter(({ event }) => ["preparing", "step", "sealing"].includes(event));
  const starts = [
    ["queued", session.queued_timestamp],
    ...marks.map(({ event, step, timestamp }) => [step ?? event, timestamp]),
  ];
  /** @type {Map<string, number>} */
  const times = new Map();
  starts.forEach(([name, start], index) => {
    const end = starts[index + 1]?.[1] ?? session.end_timestamp;
    times.set(
      name,
      (times.get(name) ?? 0) + (end ? Date.parse(end) : Date.now()) - Date.parse(start),
    );
  });
  const longest = Math.max(...times.values(), 1);
  const rows = [...times].map(([name, time]) => {
    const bar = h("i");
    bar.style.width = `${(time / longest) * 100}%`;
    return [
      h("span", "dim", name[0].toUpperCase() + name.slice(1)),
      bar,
      h("span", "number", duration(time)),
    ];
  });
  return h("div", "phases", rows);
}

/** @param {Api["Session"]} session @returns {Child} */
export function spent(session) {
  const [used, { budget }] = [usage(session), session];
  if (!used?.calls) return h("p", "dim", "No model call has been metered.");
  const unpriced = cost(session)
    ? `${dollars(cost(session))}, and calls without a price`
    : "no price is set";
  return facts({
    Calls: used.calls.toLocaleString(),
    Input: count(used.input_tokens, "token"),
    Output: count(used.output_tokens, "token"),
    Cached: count(used.cache_read_tokens + used.cache_write_tokens, "token"),
    Cost: typeof used.usd === "number" ? dollars(used.usd) : unpriced,
    Budget: [budget.usd && dollars(budget.usd), budget.tokens && count(budget.tokens, "token")]
      .filter(Boolean)
      .join(", "),
  });
}

/** The refused ones first. @param {Api["Session"]} session @returns {Child} */
export function hosts(session) {
  const all = [...(session.hosts ?? session.so_far?.hosts ?? [])].sort(
    (a, b) => b.refused - a.refused,
  );
  if (!all.length) {
    const when = session.outcome ? "No host was reached" : "No connection has ended yet";
    return h(
      "p",
      "dim",
      session.network.mode === "direct" ? "In direct mode, agentd sees no traffic." : `${when}.`,
    );
  }
  const rows = all
    .slice(0, MOST_HOSTS)
    .map(({ host, port, connections, refused, bytes_sent, bytes_received }) =>
      h(
        "tr",
        {},
        h("td", "mono", port === 443 ? host : `${host}:${port}`),
        h(
          "td",
          "number",
          refused > 0 && h("span", "badge bad", `${refused} refused`),
          connections > 0 &&
            h("div", "dim", `${connections}× · ${size(bytes_sent + bytes_received)}`),
        ),
      ),
    );
  return [
    h("table", "hosts", h("tbody", {}, rows)),
    all.length > MOST_HOSTS && h("p", "dim", "agentd show lists the rest."),
  ];
}
