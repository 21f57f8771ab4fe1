// Shows the page that the address names.

import { fill, find } from "./lib/dom.js";
import { logOut, storedToken } from "./lib/login.js";
import { historyPage } from "./pages/history.js";
import { logIn, loginPage } from "./pages/login.js";
import { overviewPage } from "./pages/overview.js";
import { sessionPage } from "./pages/session.js";
import { attempt, openRunDialog } from "./parts/actions.js";

let leaving = new AbortController();
/** @type {string | undefined} */
let shownPage;

/** @param {string} name @param {(signal: AbortSignal) => import("./lib/dom.js").Child} page */
function show(name, page) {
  // The history changes its own address with its filters.
  if (name === shownPage && !name.startsWith("history")) return;
  leaving.abort();
  const isFirst = shownPage === undefined;
  [leaving, shownPage] = [new AbortController(), name];
  find("nav").hidden = find(".tools").hidden = name === "login";
  find("#paused").hidden = true;
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  fill(find("main"), page(leaving.signal));
  document.title = `${find("h1").textContent} · agentd`;
  for (const link of find("nav").querySelectorAll("a")) {
    link.ariaCurrent = link.hash === `#/${name.split("?")[0]}` ? "page" : null;
  }
  if (!isFirst) find("main").focus({ preventScroll: true });
}

/** @param {string} [problem] */
function showLogin(problem) {
  show("login", () => loginPage(route, problem));
}

async function route() {
  const token = location.hash.match(/^#token=(.*)/)?.[1];
  if (token !== undefined) {
    // Out of the address bar and the history before anything else.
    history.replaceState(null, "", "#/");
    const problem = await logIn(token);
    shownPage = undefined;
    if (problem) return showLogin(problem);
  }
  if (!storedToken()) return showLogin();
  const [path, search = ""] = location.hash.slice(2).split("?");
  const id = path.match(/^sessions\/([\w-]+)/)?.[1];
  if (id) show(`sessions/${id}`, (signal) => sessionPage(signal, id));
  else if (path === "history") show(`history?${search}`, (signal) => historyPage(signal, search));
  else show("", overviewPage);
}

addEventListener("hashchange", route);
addEventListener("logged-out", () => showLogin());
// The second click of a double click would land on whatever the first has put under the pointer.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !(event.target instanceof Element)) return;
    if (!event.target.closest("button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
find("#run").onclick = () => attempt(openRunDialog);
find("#log-out").onclick = logOut;
route();
