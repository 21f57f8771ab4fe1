// Every session, newest first. The filters and the page are in the address, so Back works.

import { get, query } from "../lib/api.js";
import { h, update } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { loading, sessionTable } from "../parts/common.js";

/** @import { Api } from "../lib/api.js" */

const PAGE = 50;
const AGES = [
  ["1", "Last 24 hours"],
  ["7", "Last 7 days"],
  ["30", "Last 30 days"],
];

/** @param {AbortSignal} signal @param {string} search @returns {import("../lib/dom.js").Child} */
export function historyPage(signal, search) {
  const chosen = Object.fromEntries(new URLSearchParams(search));
  const [filters, results] = [h("div", "row"), loading()];
  /** @param {Record<string, string>} changes */
  const address = (changes) => `#/history?${query({ ...chosen, before: "", ...changes })}`;

  /** @param {string} label @param {string} name @param {string[][]} options */
  const filter = (label, name, options) => {
    const select = h(
      "select",
      { name },
      [["", "All"], ...options].map(([value, text]) => h("option", { value }, text)),
    );
    select.value = chosen[name] ?? "";
    // In place, so that the keyboard stays on the filter.
    select.onchange = () => {
      history.replaceState(null, "", address({ [name]: select.value }));
      Object.assign(chosen, { [name]: select.value, before: "" });
      dispatchEvent(new Event("changed"));
    };
    return h("label", {}, label, select);
  };

  poll(signal, 10, async () => {
    if (!filters.children.length) {
      /** @type {[Api["Overview"], any]} */
      const [{ profiles }, description] = await Promise.all([get("overview"), get("openapi.json")]);
      const names = new Set([...profiles.map(({ name }) => name), chosen.profile].filter(Boolean));
      /** @type {string[]} */
      const outcomes = description.components.schemas.Outcome.enum;
      filters.append(
        filter(
          "Profile",
          "profile",
          [...names].map((name) => [name, name]),
        ),
        filter(
          "Outcome",
          "outcome",
          outcomes.map((name) => [name, name.replaceAll("_", " ")]),
        ),
        filter("Ended", "days", AGES),
      );
    }
    const { profile, outcome, before, days } = chosen;
    const since = Number(days) > 0 && new Date(Date.now() - Number(days) * 86400e3).toISOString();
    /** @type {Api["Session"][]} */
    const found = await get(
      `sessions?${query({ all: true, profile, outcome, since, before, limit: PAGE + 1 })}`,
    );
    const page = found.reverse().slice(0, PAGE);
    const none =
      profile || outcome || days || before ? "No session matches." : "No session has run yet.";
    update(results, [found, chosen], () => [
      sessionTable(page, none),
      h(
        "nav",
        { className: "row", ariaLabel: "Paging" },
        before && h("a", { href: address({}) }, "← Newest"),
        found.length > PAGE &&
          h(
            "a",
            { className: "end", href: address({ before: page[PAGE - 1].session_id }) },
            "Older →",
          ),
      ),
    ]);
  });
  return [h("h1", {}, "History"), filters, h("section", "card", results)];
}
