// What a session changed, file by file.

import { texts } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { downloadButton } from "./actions.js";
import { empty, loading, pollRecord } from "./common.js";

/** @import { Api } from "../lib/api.js" */

const MOST_CHARACTERS = 2_000_000;
const MOST_FILES = 1000;
/** Files after this many lines start closed, and are drawn only when opened. */
const MOST_OPEN_LINES = 3000;

/** @param {AbortSignal} signal @param {Api["Session"]} session @returns {HTMLElement} */
export function diffView(signal, { session_id: id, changes }) {
  if (!changes) return empty("The changes are saved when the session ends.");
  if (!changes.refs.length)
    return empty(
      changes.kept_checkout ? "No changes could be saved." : "The session changed nothing.",
    );
  const view = loading();
  const whole = downloadButton("download the patch", `sessions/${id}/diff`, `${id}.patch`);
  pollRecord(signal, view, async () => {
    const { text, isCut } = await start(signal, id);
    // Only a line feed ends a line: ^ would also follow a carriage return in the session's text.
    const sections = text.split(/(?<=\n)(?=diff --git |# )/);
    let lines = 0;
    fill(
      view,
      (isCut || sections.length > MOST_FILES) &&
        h("p", "note wait", "This is only the start of the changes."),
      h(
        "div",
        {},
        sections
          .slice(0, MOST_FILES)
          .map((section) => file(section, (lines += section.split("\n").length) < MOST_OPEN_LINES)),
      ),
      h(
        "p",
        "dim",
        "Run ",
        h("code", {}, `agentd apply ${id.slice(0, 8)}`),
        " in your clone, or ",
        whole,
        ".",
      ),
    );
    return "done";
  });
  return view;
}

/** @param {AbortSignal} signal @param {string} id @returns {Promise<{ text: string, isCut: boolean }>} */
async function start(signal, id) {
  let text = "";
  for await (const piece of texts(`sessions/${id}/diff`, { signal })) {
    text += piece;
    if (text.length >= MOST_CHARACTERS) return { text, isCut: true };
  }
  return { text, isCut: false };
}

/** @param {string} section @param {boolean} open @returns {HTMLElement} */
function file(section, open) {
  const [first, ...rest] = visible(section.replaceAll("\r\n", "␍\n"))
    .replace(/\n$/, "")
    .split("\n");
  if (first.startsWith("# ")) return h("h3", {}, first.slice(2));
  // Both names are the same, and may hold spaces.
  const names = first.slice("diff --git ".length);
  const name = names.slice(Math.ceil(names.length / 2)).replace(/^("?)b\//, "$1");
  const hunks = rest.findIndex((line) => line.startsWith("@@") || line === "GIT binary patch");
  const remarks = rest
    .slice(0, hunks < 0 ? undefined : hunks)
    .filter((line) => !/^(index|---|\+\+\+) /.test(line));
  const body =
    hunks < 0 ? [] : rest[hunks].startsWith("@@") ? rest.slice(hunks) : ["A binary file"];
  /** @param {string} line */
  const tone = (line) => ({ "+": "good", "-": "bad", " ": "" })[line[0]] ?? "dim";
  /** @param {string} sign */
  const tally = (sign) =>
    h("span", `count ${tone(sign)}`, sign + body.filter((line) => line[0] === sign).length);
  const element = h("details", { open }, h("summary", "mono", name, tally("+"), tally("-")));
  const draw = () =>
    element.append(
      h(
        "pre",
        "diff",
        [...remarks, ...body].map((line) => h("span", tone(line), line)),
      ),
    );
  if (open) draw();
  else element.addEventListener("toggle", draw, { once: true });
  return element;
}
