// What a person can do: buttons, dialogs and forms.

import { download, get, post } from "../lib/api.js";
import { find, h } from "../lib/dom.js";
import { starter } from "./starting.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

/** @type {ReturnType<typeof setTimeout> | undefined} */
let fading;

/** @param {string} text */
export function toast(text) {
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

/** @param {string} label @param {string} path @param {string} name Of the file. @returns {HTMLElement} */
export function downloadButton(label, path, name) {
  return button(label, () => download(path, name), "link");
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
  /** @type {HTMLDialogElement} */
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
  const start = starter("sessions");
  openDialog("New run", fields, "Run", () => {
    const given = [profile, request, unit, ref].map(({ name, value }) => [
      name,
      value.trim() || undefined,
    ]);
    return start(Object.fromEntries(given));
  });
}

/** @param {Api["Session"]} session */
export function openResumeDialog({ session_id, request: earlier }) {
  const request = h("textarea", { name: "request", rows: 5, placeholder: earlier ?? "" });
  const fields = [
    h("p", "dim", "A new session starts from this one's work."),
    h("label", {}, "Request", request),
  ];
  const start = starter(`sessions/${session_id}/resume`);
  openDialog("Resume the session", fields, "Resume", () =>
    start({ request: request.value.trim() || undefined }),
  );
}

/** @param {Api["Session"]} session */
export function openStopDialog({ session_id }) {
  const text = h("p", "dim", "Its work so far is saved, and you can resume it.");
  openDialog("Stop the session?", text, "Stop", () => post(`sessions/${session_id}/stop`));
}

/** @param {string} label @param {string} verb @param {(text: string) => Promise<unknown>} send @returns {HTMLElement} */
export function sendForm(label, verb, send) {
  const submit = h("button", "primary", verb);
  const field = h("input", {
    required: true,
    placeholder: label,
    ariaLabel: label,
    autocomplete: "off",
  });
  const form = h("form", "row", field, submit);
  form.onsubmit = (event) => {
    event.preventDefault();
    attempt(async () => {
      await send(field.value);
      field.value = "";
      toast("Sent.");
    }, submit);
  };
  return form;
}
