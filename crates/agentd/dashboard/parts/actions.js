// What a person can do: run, stop, resume, answer, approve and deny.

import { get, post } from "../lib/api.js";
import { find, h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { sessionLink } from "./common.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/** @param {string} text */
function toast(text) {
  find("#toast").textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => (find("#toast").textContent = ""), 6000);
}

/**
 * Does `action` once, however often it is asked for meanwhile.
 * @param {() => Promise<unknown>} action
 * @param {HTMLElement} [control] @param {(problem: string) => void} [report]
 * @returns {Promise<void>}
 */
export async function attempt(action, control = h("button"), report = toast) {
  if (control.ariaDisabled) return;
  control.ariaDisabled = "true";
  await action().catch((error) => report(error.message));
  control.ariaDisabled = null;
}

/** @param {string} label @param {() => Promise<unknown>} action @param {string} [kind] @returns {HTMLElement} */
export function button(label, action, kind = "") {
  const control = h("button", { type: "button", className: kind, name: label }, label);
  control.onclick = () => attempt(action, control);
  return control;
}

/** @param {string} title @param {Child} fields @param {string} verb @param {() => Promise<unknown>} action */
function openDialog(title, fields, verb, action) {
  const [submit, note] = [
    h("button", "primary", verb),
    h("p", { className: "note bad", role: "alert", hidden: true }),
  ];
  const cancel = h(
    "button",
    { type: "button", className: "end", onclick: () => dialog.close() },
    "Cancel",
  );
  const form = h(
    "form",
    "stack",
    h("h2", {}, title),
    fields,
    note,
    h("div", "row", cancel, submit),
  );
  const dialog = h("dialog", { ariaLabel: title, onclose: () => dialog.remove() }, form);
  form.onsubmit = (event) => {
    event.preventDefault();
    const report = (/** @type {string} */ textContent) =>
      Object.assign(note, { textContent, hidden: false });
    attempt(() => action().then(() => dialog.close()), submit, report);
  };
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {Api["Session"]} session */
function goTo({ session_id }) {
  location.hash = `#/sessions/${session_id}`;
}

/** @returns {Promise<void>} */
export async function openRunDialog() {
  /** @type {Api["Overview"]} */
  const overview = await get("overview");
  const profiles = overview.profiles.filter(({ repo }) => repo);
  if (!profiles.length) return toast("No profile has a repo, and the dashboard cannot name one.");
  const profile = h(
    "select",
    { name: "profile" },
    profiles.map(({ name }) => h("option", {}, name)),
  );
  const request = h("textarea", { name: "request", rows: 5 });
  const [unit, ref] = [h("input", { name: "work_unit" }), h("input", { name: "ref" })];
  profile.onchange = () => (request.placeholder = profiles[profile.selectedIndex].request ?? "");
  request.placeholder = profiles[0].request ?? "";
  const fields = [
    h("label", {}, "Profile", profile),
    h("label", {}, "Request", request),
    h(
      "div",
      "columns",
      h("label", {}, "Work unit (optional)", unit),
      h("label", {}, "Branch, tag or commit (optional)", ref),
    ),
  ];
  openDialog("New run", fields, "Run", () => {
    const given = [profile, request, unit, ref].map(({ name, value }) => [
      name,
      value.trim() || undefined,
    ]);
    return post("sessions", Object.fromEntries(given)).then(goTo);
  });
}

/** @param {Api["Session"]} session */
export function openResumeDialog({ session_id, request: earlier }) {
  const request = h("textarea", { name: "request", rows: 5, placeholder: earlier ?? "" });
  const fields = [
    h("p", "dim", "A new session starts from this one's work."),
    h("label", {}, "Request", request),
  ];
  openDialog("Resume the session", fields, "Resume", () =>
    post(`sessions/${session_id}/resume`, { request: request.value.trim() || undefined }).then(
      goTo,
    ),
  );
}

/** @param {Api["Session"]} session */
export function openStopDialog({ session_id }) {
  const text = h("p", "dim", "Its work so far is saved, and you can resume it.");
  openDialog("Stop the session?", text, "Stop", () => post(`sessions/${session_id}/stop`));
}

/**
 * @param {string} id @param {string} label @param {string} verb
 * @param {string} [question] The one that the text must answer.
 * @returns {HTMLElement}
 */
export function messageForm(id, label, verb, question) {
  const name = `${verb} ${id}`;
  const submit = h(
    "button",
    { className: question ? "primary" : "", name: `submit ${name}` },
    verb,
  );
  const field = h("input", {
    name,
    required: true,
    placeholder: label,
    ariaLabel: label,
    autocomplete: "off",
  });
  const form = h("form", "row", field, submit);
  form.onsubmit = (event) => {
    event.preventDefault();
    // An update may have put the field that was being typed in here.
    const typed = form.querySelector("input") ?? field;
    attempt(async () => {
      await post(`sessions/${id}/say`, { text: typed.value, question });
      typed.value = "";
      toast("Sent.");
    }, submit);
  };
  return form;
}

/**
 * Everything that waits for a person.
 * @param {Api["Session"][]} sessions @param {Api["Approval"][]} approvals
 * @returns {{ count: number, state: unknown, render: () => Child }}
 */
export function needs(sessions, approvals) {
  const asking = sessions
    .filter(({ questions, stalled }) => questions?.length || stalled)
    .map(({ session_id, profile, questions }) => ({
      session_id,
      profile,
      question: questions?.[0],
    }));
  /** @param {{ session_id: string, profile: string }} who @param {Child[]} rest */
  const line = ({ session_id, profile }, ...rest) =>
    h("div", "row", sessionLink(session_id), h("b", {}, profile), rest);
  /** @param {Api["Approval"]} approval */
  const decision = (approval) => {
    const wish =
      approval.kind === "connection"
        ? ["wants to reach ", h("code", {}, `${approval.host}:${approval.port}`)]
        : [
            "wants to push ",
            h("a", { href: `#/sessions/${approval.session_id}/diff` }, "its changes"),
            " to a branch",
          ];
    const answers = ["Deny", "Approve"].map((verb) => {
      const send = () => post(`approvals/${approval.number}/${verb.toLowerCase()}`);
      return Object.assign(button(verb, send, verb === "Deny" ? "" : "primary"), {
        name: `${verb} ${approval.number}`,
      });
    });
    return h("li", {}, line(approval, h("p", "prose", wish), h("div", "row end", answers)));
  };
  const render = () =>
    h(
      "ul",
      "list",
      asking.map(({ question, ...who }) =>
        question
          ? h(
              "li",
              "stack",
              line(who, "asks:"),
              h("p", "prose", visible(question)),
              messageForm(who.session_id, "Your answer", "Answer", question),
            )
          : h("li", {}, line(who, "has stalled: it has had no output and no traffic for a while")),
      ),
      approvals.map(decision),
    );
  return { count: asking.length + approvals.length, state: [asking, approvals], render };
}
