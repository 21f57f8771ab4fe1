// One session: what it says and does, and what can be done about it.

import { ApiError, get, isEditedRecord, post } from "../lib/api.js";
import { fill, h, update } from "../lib/dom.js";
import { status } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button, openResumeDialog, openStopDialog, sendForm } from "../parts/actions.js";
import { badge, card, loading } from "../parts/common.js";
import { conversationView } from "../parts/conversation.js";
import { diffView } from "../parts/diff.js";
import { details, hosts, notes, phases, spent } from "../parts/facts.js";
import { outputView } from "../parts/output.js";
import { sealCheck } from "../parts/seal.js";
import { waitingList } from "../parts/waiting.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/** @param {AbortSignal} signal @param {string} id @returns {Child} */
export function sessionPage(signal, id) {
  const title = h("h1", {}, `Session ${id.slice(0, 8)}`);
  const [heading, rest] = [h("div", "row"), h("div", "stack", loading())];
  const [remarks, waiting, seal] = [h("div", "stack"), waitingList(), sealCheck(signal)];
  // It must not answer a question that arrives while it is typed.
  const message = sendForm("Leave the session a message", "Send", (text) =>
    post(`sessions/${id}/say`, { text, to_inbox: true }),
  );
  const [facts, times, usage, reached] = Array.from({ length: 4 }, loading);
  const views = tabs(signal);
  const side = [
    card("Details", facts),
    card("Phases", times),
    card("Usage", usage),
    card("Hosts", reached),
    card("Seal", seal.verdict),
  ];
  const columns = h(
    "div",
    "columns aside",
    h("div", "stack", views.element, message),
    h("div", "stack", side),
  );

  /** @type {Parameters<typeof phases>[1]} */
  let events = [];
  let eventsState = "";
  let polls = 0;
  poll(signal, 2, async () => {
    /** @type {Api["Session"] | undefined} */
    const session = await get(`sessions/${id}`).catch((error) => {
      if (!(error instanceof ApiError && [400, 404].includes(error.status))) throw error;
      const back = h("a", { href: "#/history" }, "See the history");
      fill(
        rest,
        h("p", "card empty", "There is no such session. It may have been pruned. ", back, "."),
      );
    });
    if (!session) return;
    // "last" may soon mean another.
    id = session.session_id;
    // The file of events can be long, so a new step within one state may show a little late.
    const isDue = session.state === "running" && ++polls % 5 === 0;
    if (isDue || session.state !== eventsState || session.state === "preparing") {
      events = await get(`sessions/${id}/events`).catch((error) => {
        if (!isEditedRecord(error)) throw error;
        return [];
      });
      eventsState = session.state;
    }
    const approvals = await get("approvals");
    const own = approvals.filter(
      (/** @type {Api["Approval"]} */ { session_id }) => session_id === id,
    );

    title.textContent = `${session.profile} · ${id.slice(0, 8)}`;
    update(heading, [session.state, status(session)], () => [
      badge(session),
      h("div", "row end", controls(session)),
    ]);
    update(remarks, session, notes);
    remarks.hidden = !remarks.children.length;
    waiting.show([session], own);
    message.hidden = session.state !== "running" || Boolean(session.questions?.length);
    update(facts, session, details);
    update(times, [events, session.end_timestamp ?? Date.now()], () => phases(session, events));
    update(usage, session, spent);
    update(reached, session, hosts);
    seal.show(session);
    if (!columns.isConnected) fill(rest, seal.alarm, remarks, waiting.element, columns);
    views.show(session);
  });
  heading.style.flex = "1";
  return [h("div", "row", title, heading), rest];
}

/** @param {Api["Session"]} session @returns {Child} */
function controls(session) {
  const { state } = session;
  if (state !== "sealed") {
    return (
      state !== "sealing" &&
      state !== "stopping" &&
      button("Stop", async () => openStopDialog(session), "danger")
    );
  }
  return button("Resume", async () => openResumeDialog(session));
}

/**
 * The last part of the address chooses the view.
 * @param {AbortSignal} signal
 * @returns {{ element: HTMLElement, show: (session?: Api["Session"]) => void }}
 */
function tabs(signal) {
  const [links, panel] = [h("nav", { className: "tabs", ariaLabel: "Views" }), h("div")];
  let leaving = new AbortController();
  /** @type {Api["Session"] | undefined} */
  let known;
  const show = (session = known) => {
    if (!(known = session)) return;
    const { session_id: id, agent, state } = known;
    const names = [agent ? ["conversation"] : [], "output", "diff"].flat();
    const current = names.find((name) => location.hash.endsWith(`/${name}`)) ?? names[0];
    update(links, current, () =>
      names.map((name) => {
        const ariaCurrent = name === current ? "page" : null;
        return h(
          "a",
          { href: `#/sessions/${id}/${name}`, ariaCurrent },
          name[0].toUpperCase() + name.slice(1),
        );
      }),
    );
    const shown = known;
    update(panel, [current, current === "diff" && state], () => {
      leaving.abort();
      leaving = new AbortController();
      const until = AbortSignal.any([signal, leaving.signal]);
      return current === "diff"
        ? diffView(until, shown)
        : current === "output"
          ? outputView(until, id)
          : conversationView(until, id, () => known?.state === "sealed");
    });
  };
  addEventListener("hashchange", () => show(), { signal });
  return { element: h("section", "card", h("header", {}, links), panel), show };
}
