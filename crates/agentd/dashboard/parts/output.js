// A session's output as it comes.

import { following, h } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { empty } from "./common.js";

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
    h("a", { href: `v1/sessions/${id}/output`, download: `${id}.log` }, "Download all of it"),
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

  /** @type {EventSource | undefined} */
  let source;
  let [isSealed, pause] = [false, 1000];
  // A browser has six connections to a host, so a tab that is out of view gives its own back.
  const connect = () => {
    source?.close();
    if (signal.aborted || document.hidden || isSealed) return;
    source = new EventSource(`v1/sessions/${id}/stream?from=${position}&tail=${MOST_BYTES}`);
    source.addEventListener("output", ({ data }) => {
      const chunk = JSON.parse(data);
      if (chunk.position > position)
        add("gap", `${size(chunk.position - position)} of output are not shown here.`);
      position = chunk.end;
      add(chunk.is_stderr ? "stderr" : "", chunk.text.replace(CONTROL, "").replaceAll("\r", "\n"));
    });
    source.addEventListener("progress", ({ data }) => (note.textContent = `${JSON.parse(data)}…`));
    source.addEventListener("seal_failed", ({ data }) => {
      [trouble.hidden, trouble.textContent, pause] = [false, JSON.parse(data), 10_000];
    });
    source.addEventListener("sealed", () => {
      source?.close();
      isSealed = trouble.hidden = true;
      note.textContent = "The session printed nothing.";
      dispatchEvent(new Event("changed"));
    });
    // The browser's own retry gives up at a proxy's error page.
    source.onerror = () => {
      source?.close();
      setTimeout(connect, pause);
    };
  };
  whole.hidden = true;
  signal.addEventListener("abort", connect);
  document.addEventListener("visibilitychange", connect, { signal });
  connect();
  return h("div", "stack", trouble, note, box, whole);
}
