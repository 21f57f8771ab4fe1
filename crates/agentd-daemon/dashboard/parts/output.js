// A session's output as it comes.

import { events, isEditedRecord } from "../lib/api.js";
import { following, h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { downloadButton } from "./actions.js";
import { empty, pollRecord } from "./common.js";

/** A browser grows slow on much more. */
const MOST_BYTES = 500_000;
const MOST_PIECES = 3000;
const CONTROL =
  // eslint-disable-next-line no-control-regex -- colours and other codes for a terminal
  /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?=\n)/g;

/** @param {AbortSignal} signal @param {string} id @returns {HTMLElement} */
export function outputView(signal, id) {
  const box = h("pre", {
    className: "scroll",
    tabIndex: 0,
    hidden: true,
    role: "log",
    ariaLive: "off",
    ariaLabel: "Output",
  });
  const [note, whole] = [
    empty("No output yet."),
    downloadButton("Download all of it", `sessions/${id}/output`, `${id}.log`),
  ];
  const trouble = h("p", { className: "note bad", role: "alert", hidden: true });
  let [position, characters] = [0, 0];
  /** @type {HTMLElement[]} */
  const arrived = [];

  const draw = () =>
    following(box, () => {
      [box.hidden, note.hidden, whole.hidden] = [false, true, false];
      box.append(...arrived.splice(0));
      while (
        box.childElementCount > 1 &&
        (characters > MOST_BYTES * 2 || box.childElementCount > MOST_PIECES)
      ) {
        characters -= box.firstChild?.textContent?.length ?? 0;
        box.firstChild?.remove();
      }
    });
  /** @param {string} kind @param {string} text */
  const add = (kind, text) => {
    characters += text.length;
    if (arrived.push(h("span", kind, text)) === 1) setTimeout(draw, 50);
  };

  /** @param {AbortSignal} until @returns {Promise<"done" | void>} */
  const follow = async (until) => {
    const path = `sessions/${id}/stream?from=${position}&tail=${MOST_BYTES}`;
    for await (const { name, data } of events(path, until)) {
      switch (name) {
        case "output":
          if (data.position > position)
            add("gap", `${size(data.position - position)} of output are not shown here.`);
          position = data.end;
          add(
            data.is_stderr ? "stderr" : "",
            data.text.replace(CONTROL, "").replaceAll("\r", "\n"),
          );
          break;
        case "progress":
          note.textContent = `${data}…`;
          break;
        case "seal_failed":
          [trouble.hidden, trouble.textContent] = [false, data];
          break;
        case "sealed":
          trouble.hidden = true;
          note.textContent = "The session printed nothing.";
          dispatchEvent(new Event("changed"));
          return "done";
      }
    }
  };

  whole.hidden = true;
  const view = h("div", "stack", trouble, note, box, whole);
  pollRecord(signal, view, async () => {
    // A browser has six connections to a host, so a tab that is out of view gives its own back.
    if (document.hidden) return;
    const leaving = new AbortController();
    const until = AbortSignal.any([signal, leaving.signal]);
    document.addEventListener("visibilitychange", () => leaving.abort(), { signal: until });
    try {
      return await follow(until);
    } catch (error) {
      // The session's own polling raises the banner. This one could not lower it until the seal.
      if (isEditedRecord(error)) throw error;
    } finally {
      leaving.abort();
    }
  });
  return view;
}
