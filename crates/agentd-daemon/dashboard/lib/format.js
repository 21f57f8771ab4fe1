// Numbers, times and states, for people.

/** @import { Api } from "./api.js" */

/** @param {number} milliseconds @returns {string} */
export function duration(milliseconds) {
  const seconds = Math.floor(Math.max(milliseconds, 0) / 1000);
  if (seconds < 1) return `${Math.round(Math.max(milliseconds, 0))} ms`;
  if (seconds < 60) return `${seconds < 10 ? (milliseconds / 1000).toFixed(1) : seconds} s`;
  const [minutes, hours] = [Math.floor(seconds / 60), Math.floor(seconds / 3600)];
  if (hours < 1) return `${minutes} min ${seconds % 60} s`;
  return hours < 48 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} days`;
}

/** @param {string | number} time @returns {string} */
export function moment(time) {
  const date = new Date(time);
  const year = date.getFullYear() === new Date().getFullYear() ? undefined : "numeric";
  return date.toLocaleString([], {
    year,
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });
}

/** @param {number} usd @returns {string} */
export function dollars(usd) {
  return `$${usd.toFixed(usd > 0 && usd < 0.01 ? 4 : 2)}`;
}

/** @param {number} number @returns {string} */
export function compact(number) {
  return number.toLocaleString([], { notation: "compact", maximumFractionDigits: 1 });
}

/** @param {number} bytes @returns {string} */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${(bytes / 1024 ** power).toFixed(power && 1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** @param {number} number @param {string} noun @returns {string} */
export function count(number, noun) {
  return `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;
}

/** Spells out what would hide or reorder text. @param {string} text @returns {string} */
export function visible(text) {
  const hidden = /[^\P{Cc}\n\t]|[\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;
  return text.replace(hidden, (mark) => `‹U+${mark.charCodeAt(0).toString(16).padStart(4, "0")}›`);
}

/** @param {Api["Session"]} session @returns {{ label: string, tone: string }} */
export function status({ outcome, state, waiting, waits_for, stalled, publication }) {
  if (publication?.status === "failed") return { label: "push failed", tone: "bad" };
  if (publication?.status === "withheld") return { label: "push withheld", tone: "wait" };
  if (outcome) {
    const isQuiet = ["blocked", "nothing_ready", "cancelled", "parked"].includes(outcome);
    const tone = outcome === "success" ? "good" : isQuiet ? "idle" : "bad";
    return { label: outcome.replaceAll("_", " "), tone };
  }
  if (waiting.length || waits_for) return { label: "waiting", tone: "wait" };
  if (stalled) return { label: "stalled", tone: "wait" };
  return { label: state, tone: state === "queued" ? "idle" : "live" };
}

/** What follows the word "waiting". @param {Api["WaitsFor"]} wait @returns {string} */
export function waitFor({ kind, text, until }) {
  if (kind === "answer") return "for an answer";
  if (kind === "time" && until) return `until ${moment(until)}`;
  return kind === "quota" || kind === "remote" ? `because ${text}` : `for ${text}`;
}

/** @param {Api["Session"]} session @returns {number | undefined} */
export function elapsed({ start_timestamp: start, end_timestamp: end }) {
  return start ? (end ? Date.parse(end) : Date.now()) - Date.parse(start) : undefined;
}

/** @param {Api["Session"]} session @returns {Api["Usage"] | undefined} */
export function usage(session) {
  return session.usage ?? session.so_far?.usage;
}

/** @param {Api["Session"]} session @returns {number} */
export function cost(session) {
  return Object.values(usage(session)?.usd_by_day ?? {}).reduce((sum, usd) => sum + usd, 0);
}
