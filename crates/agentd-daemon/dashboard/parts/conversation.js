// The built-in agent's conversation, as it goes on.

import { get } from "../lib/api.js";
import { following, h } from "../lib/dom.js";
import { visible } from "../lib/format.js";
import { empty, pollRecord } from "./common.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

const MOST_LINES = 3000;
const SPEAKERS = { task: "Task", operator: "Operator", agentd: "agentd" };

/** @param {AbortSignal} signal @param {string} id @param {() => boolean} isSealed @returns {HTMLElement} */
export function conversationView(signal, id, isSealed) {
  const box = h("div", {
    className: "scroll stack talk",
    tabIndex: 0,
    role: "log",
    ariaLabel: "Conversation",
  });
  const note = empty("The conversation has not begun.");
  /** @type {Map<string, HTMLElement>} */
  const calls = new Map();
  const view = h("div", {}, note, box);
  let from = 0;
  pollRecord(signal, view, async () => {
    const isLast = isSealed();
    for (let before = -1; from !== before && !signal.aborted;) {
      /** @type {Api["Conversation"]} */
      const { lines, next } = await get(`sessions/${id}/conversation?from=${from}`);
      [before, from] = [from, next];
      note.hidden = from > 0;
      following(box, () => {
        for (const line of lines.slice(-MOST_LINES)) {
          const parts = show(line, calls);
          if (parts) box.append(h("div", line.subagent ? "sub" : "", parts));
        }
        while (box.childElementCount > MOST_LINES) box.firstChild?.remove();
      });
    }
    if (isLast) return "done";
  });
  return view;
}

/** @param {string} title @param {string} subject @param {string} text @returns {HTMLElement} */
function folded(title, subject, text) {
  const summary = h(
    "summary",
    "mono",
    h("b", {}, visible(title)),
    ` ${visible(subject.slice(0, 300))}`,
  );
  return h("details", {}, summary, h("pre", { tabIndex: 0 }, visible(text)));
}

/** A result goes into its call. @param {Api["Line"]} line @param {Map<string, HTMLElement>} calls @returns {Child} */
function show(line, calls) {
  switch (line.type) {
    case "start":
      return folded(
        line.subagent ? `subagent ${line.subagent}` : "instructions",
        `for ${line.model}`,
        line.instructions,
      );
    case "user":
      return h("p", "said prose", h("b", {}, SPEAKERS[line.from]), visible(line.text));
    case "summary":
      return folded("summary", "in place of the conversation so far", line.text);
    case "assistant":
      return [
        line.reasoning && folded("reasoning", "", line.reasoning),
        line.text.trim() && h("p", "prose", visible(line.text.trim())),
        line.calls.map((call) => {
          const fields = argumentsOf(call);
          const text = Object.entries(fields).map(([name, value]) => `${name}: ${value}`);
          const element = folded(call.name, Object.values(fields)[0] ?? "", text.join("\n"));
          calls.set(`${line.subagent} ${call.id}`, element);
          return element;
        }),
      ];
    case "result": {
      const call = calls.get(`${line.subagent} ${line.call_id}`);
      call?.classList.toggle("bad", line.is_error);
      call?.append(h("pre", { tabIndex: 0 }, visible(line.text), line.image && "\n[An image]"));
      calls.delete(`${line.subagent} ${line.call_id}`);
      return null;
    }
  }
}

/** @param {Api["Call"]} call @returns {Record<string, string>} */
function argumentsOf(call) {
  try {
    const fields = Object.entries(JSON.parse(call.arguments));
    return Object.fromEntries(
      fields.map(([name, value]) => [
        name,
        typeof value === "string" ? value : JSON.stringify(value),
      ]),
    );
  } catch {
    return { arguments: call.arguments };
  }
}
