// What runs, what waits for a person, what fires next, and what has happened and been spent.

import { get, post, query } from "../lib/api.js";
import { find, h, update } from "../lib/dom.js";
import { count, dollars, duration, moment } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { button } from "../parts/actions.js";
import { legend, spendingChart, timeline, utcDay } from "../parts/charts.js";
import { card, empty, loading, sessionTable } from "../parts/common.js";
import { waitingList } from "../parts/waiting.js";

/** @import { Api } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */

const MOST_IN_TIMELINE = 500;
const MOST_FIRES = 8;
const HOURS = { "24 hours": 24, "7 days": 168 };

/** @param {AbortSignal} signal @returns {Child} */
export function overviewPage(signal) {
  const [tiles, waiting] = [h("dl", "tiles"), waitingList()];
  const [active, recent, fires, spent] = Array.from({ length: 4 }, loading);
  const pauseAll = h("div", "end");
  const onchange = () => dispatchEvent(new Event("changed"));
  const spans = Object.entries(HOURS).map(([name, hours]) =>
    h("option", { value: String(hours) }, name),
  );
  const span = h("select", { ariaLabel: "Length of the timeline", onchange }, spans);
  // Below the buttons, which must not move when it appears.
  const notice = h("p", "note wait below", "Every schedule and webhook is paused.");
  notice.hidden = true;

  poll(signal, 3, async () => {
    const hours = Number(span.value);
    const since = new Date(Date.now() - hours * 3600e3).toISOString();
    /** @type {[Api["Overview"], Api["Session"][], Api["Spending"][], Api["Session"][]]} */
    const [overview, lately, sealedSpending, unpublished] = await Promise.all([
      get("overview"),
      get(`sessions?${query({ since, limit: MOST_IN_TIMELINE })}`),
      get("spending"),
      get("unpublished"),
    ]);
    if (signal.aborted) return;
    const { sessions, queued, approvals, profiles, paused } = overview;
    const spending = [...sealedSpending, ...sessions.flatMap(spendingSoFar)];
    const today = spending
      .filter(({ day }) => day === utcDay(0))
      .reduce((sum, { usd }) => sum + usd, 0);
    const waits = waiting.show([...sessions, ...unpublished], approvals);
    const running = sessions.filter(({ state }) => state !== "queued").length;

    update(tiles, { running, queued, waits, today }, (figures) => [
      tile("Running", String(figures.running), figures.running ? "live" : ""),
      tile("Queued", figures.queued.toLocaleString(), ""),
      tile("Waiting for you", String(figures.waits), figures.waits ? "wait" : ""),
      tile("Spent today (UTC)", dollars(figures.today), ""),
    ]);
    notice.hidden = find("#paused").hidden = !paused.all;
    update(active, [sessions, running && Date.now()], () => [
      sessionTable(sessions, "Nothing is running or queued."),
      sessions.length < running + queued &&
        h("p", "dim", `${count(running + queued - sessions.length, "more run")} in the queue.`),
    ]);
    update(recent, [lately, hours, minute()], () => [
      timeline(lately, hours),
      lately.length === MOST_IN_TIMELINE &&
        h("p", "dim", `These are the newest ${MOST_IN_TIMELINE}.`),
    ]);
    update(fires, [profiles, minute()], () => triggers(profiles));
    update(pauseAll, paused.all, (all) => pauseButton(all, undefined));
    update(spent, [spending, utcDay(0)], () => spendingChart(spending));
  });

  return [
    h("h1", "unseen", "Overview"),
    tiles,
    waiting.element,
    card("Running and queued", active),
    card("Recent sessions", recent, h("div", "row end", legend(), span)),
    h(
      "div",
      "columns",
      card("Next fires and webhooks", [fires, notice], pauseAll),
      card("Spend by day", spent),
    ),
  ];
}

/** @returns {number} */
function minute() {
  return Math.floor(Date.now() / 60e3);
}

/** @param {string} name @param {string} figure @param {string} tone @returns {HTMLElement} */
function tile(name, figure, tone) {
  return h("div", "card", h("dt", {}, name), h("dd", tone, figure));
}

/** @param {Api["Session"]} session @returns {Api["Spending"][]} */
function spendingSoFar({ so_far, profile }) {
  return Object.entries(so_far?.usage.usd_by_day ?? {}).map(([day, usd]) => ({
    day,
    profile,
    usd,
    tokens: 0,
  }));
}

/** @param {boolean} isPaused @param {string | undefined} profile @returns {HTMLElement} */
function pauseButton(isPaused, profile) {
  const verb = isPaused ? "Unpause" : "Pause";
  const control = button(profile ? verb : `${verb} all`, () =>
    post(verb.toLowerCase(), { profile }),
  );
  return Object.assign(control, {
    name: `pause ${profile}`,
    ariaLabel: `${verb} ${profile ?? "all"}`,
  });
}

/** @param {Api["ProfileView"][]} profiles @returns {Child} */
function triggers(profiles) {
  /** @param {Api["ProfileView"]} profile */
  const due = ({ next_fire }) => (next_fire ? Date.parse(next_fire) : Number.MAX_SAFE_INTEGER);
  const armed = profiles.filter((profile) => profile.schedule || profile.has_webhook);
  if (!armed.length) return empty("No profile has a schedule or a webhook.");
  /** @param {Api["ProfileView"]} profile */
  const row = ({ name, schedule, next_fire, has_webhook, paused }) => {
    const wait =
      next_fire && duration(Math.ceil((Date.parse(next_fire) - Date.now()) / 60e3) * 60e3);
    const next = next_fire
      ? `${moment(next_fire)}, in ${wait?.replace(/ 0 (s|min)$/, "")}`
      : "never";
    const when = [schedule && next, has_webhook && "on a webhook"].filter(Boolean).join("; ");
    const title = h(
      "div",
      "row",
      h("b", {}, name),
      h("code", "dim", schedule),
      paused && h("span", "badge wait", "paused"),
    );
    return h(
      "li",
      "row",
      h("div", {}, title, h("div", "dim", when)),
      h("div", "end", pauseButton(paused, name)),
    );
  };
  return [
    h(
      "ul",
      "list",
      armed
        .sort((a, b) => due(a) - due(b))
        .slice(0, MOST_FIRES)
        .map(row),
    ),
    armed.length > MOST_FIRES &&
      empty(`${armed.length - MOST_FIRES} more after these; agentd schedule lists all.`),
  ];
}
