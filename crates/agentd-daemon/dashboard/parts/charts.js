// The timeline, and the spend by day.

import { h } from "../lib/dom.js";
import { compact, dollars, moment, status } from "../lib/format.js";
import { empty } from "./common.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

const DAYS = 30;

/** @param {number} daysAgo @returns {string} */
export function utcDay(daysAgo) {
  return new Date(Date.now() - daysAgo * 86400e3).toISOString().slice(0, 10);
}

/** @returns {Child} */
export function legend() {
  const keys = { good: "Success", bad: "Failure", idle: "Other", live: "Running", wait: "Waiting" };
  return Object.entries(keys).map(([tone, name]) => h("span", `key ${tone}`, name));
}

/** @param {Api["Session"][]} sessions @param {number} hours @returns {Child} */
export function timeline(sessions, hours) {
  const started = sessions.filter(({ start_timestamp }) => start_timestamp);
  if (!started.length) return empty("No session has run in this time.");
  const [now, length] = [Date.now(), hours * 3600e3];
  /** @param {number} time */
  const percentAgo = (time) => Math.min(Math.max((now - time) / length, 0), 1) * 100;
  /** @param {Api["Session"]} session */
  const bar = (session) => {
    const [{ label, tone }, start] = [status(session), Date.parse(session.start_timestamp ?? "")];
    const title = `${session.profile}, ${moment(start)}: ${label}`;
    // The history has the same sessions, in far fewer presses of Tab.
    const link = h("a", {
      className: tone,
      href: `#/sessions/${session.session_id}`,
      title,
      ariaLabel: title,
      tabIndex: -1,
    });
    const right = session.end_timestamp ? percentAgo(Date.parse(session.end_timestamp)) : 0;
    Object.assign(link.style, { right: `${right}%`, width: `${percentAgo(start) - right}%` });
    return link;
  };
  const names = [...new Set(started.map(({ profile }) => profile))].sort();
  const lanes = names.map((name) => [
    h("span", {}, h("a", { href: `#/history?profile=${name}` }, name)),
    h("div", "lane", started.filter(({ profile }) => profile === name).map(bar)),
  ]);
  /** @type {Intl.DateTimeFormatOptions} */
  const style =
    hours > 24 ? { weekday: "short", hour: "numeric" } : { hour: "numeric", minute: "2-digit" };
  const ticks = [1, 0.75, 0.5, 0.25].map((part) =>
    new Date(now - length * part).toLocaleString([], style),
  );
  return h(
    "div",
    "lanes",
    lanes,
    h(
      "div",
      "axis",
      [...ticks, "now"].map((tick) => h("span", {}, tick)),
    ),
  );
}

/** In tokens, if nothing has a price. @param {Api["Spending"][]} spending @returns {Child} */
export function spendingChart(spending) {
  const days = Array.from({ length: DAYS }, (_, index) => {
    const day = utcDay(DAYS - 1 - index);
    const rows = spending.filter((row) => row.day === day);
    const name = new Date(day).toLocaleDateString([], {
      month: "short",
      day: "numeric",
      timeZone: "UTC",
    });
    return { name, usd: sum(rows, "usd"), tokens: sum(rows, "tokens") };
  });
  const measure = sum(days, "usd") > 0 ? "usd" : "tokens";
  const most = Math.max(...days.map((day) => day[measure]));
  if (!most) return empty(`No model call has been metered in ${DAYS} days.`);
  /** @param {{ usd: number, tokens: number }} spent */
  const amounts = ({ usd, tokens }) =>
    `${measure === "usd" ? `${dollars(usd)} and ` : ""}${compact(tokens)} tokens`;
  const bars = days.map((day) => {
    const [bar, title] = [h("i"), `${day.name}: ${amounts(day)}`];
    bar.style.height = `${(day[measure] / most) * 100}%`;
    return h("li", { title }, bar, h("span", "unseen", title));
  });
  const total = amounts({ usd: sum(days, "usd"), tokens: sum(days, "tokens") });
  const peak = measure === "usd" ? dollars(most) : `${compact(most)} tokens`;
  return [
    h("p", "dim", `${total} in ${DAYS} days; at most ${peak} a day.`),
    h(
      "div",
      {},
      h("ol", "bars", bars),
      h("div", "axis", h("span", {}, days[0].name), h("span"), h("span", {}, "today")),
    ),
  ];
}

/** @param {{ usd: number, tokens: number }[]} rows @param {"usd" | "tokens"} key @returns {number} */
function sum(rows, key) {
  return rows.reduce((total, row) => total + row[key], 0);
}
