import { ApiError, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { keepToken } from "../lib/login.js";

/** Keeps the token if the daemon takes it. @param {string} token @returns {Promise<string>} The problem, if any. */
export async function logIn(token) {
  const wrong = "That token is wrong, or has been replaced.";
  if (!/^\w+$/.test(token)) return wrong;
  return get("pause", { token }).then(
    () => (keepToken(token), ""),
    (error) => (error instanceof ApiError && error.status === 401 ? wrong : error.message),
  );
}

/** @param {() => void} enter @param {string} [problem] @returns {HTMLElement} */
export function loginPage(enter, problem = "") {
  const field = h("input", { type: "password", required: true, autocomplete: "off" });
  const note = h("p", { className: "note bad", role: "alert", hidden: !problem }, problem);
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    note.textContent = await logIn(field.value.trim().replace(/.*#token=/, ""));
    note.hidden = !note.textContent;
    if (note.hidden) enter();
  };
  return h(
    "form",
    { className: "card narrow stack", onsubmit },
    h("h1", {}, "Log in"),
    h(
      "p",
      "dim",
      "Run ",
      h("code", {}, "agentd web"),
      " on the daemon's machine. Open the link that it prints, or paste that here.",
    ),
    h("label", {}, "Link or token", field),
    note,
    h("button", "primary", "Log in"),
  );
}
