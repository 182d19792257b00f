// Numbers, times and a guest's text, as people read them.

/** Spells out the characters that could hide or reorder text. */
export const printable = (text) =>
  text.replace(/[^\P{Cc}\n\t]|[\p{Bidi_Control}\u200b\u2028\u2029\u2060\ufeff]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, "0")}`);

/** Returns what a terminal would be left showing, without its colours. */
export const terminalText = (text) =>
  text
    .replace(/\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[=>78])/g, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

export function bytes(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; count >= 1024 && unit < units.length - 1; unit++) count /= 1024;
  return `${Number(count.toFixed(count < 10 ? 1 : 0))} ${units[unit]}`;
}

export function duration(ms) {
  if (ms < 1) return "<1 ms";
  if (ms < 1000) return `${Math.floor(ms)} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(ms < 10_000 ? 1 : 0)} s`;
  return `${Math.floor(ms / 60_000)} min ${Math.floor(ms / 1000) % 60} s`;
}

const timeOfDay = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const day = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** Returns the time of day for today, and otherwise the day. */
export function moment(time) {
  const date = new Date(time);
  return (date.toDateString() === new Date().toDateString() ? timeOfDay : day).format(date);
}

export const count = (n, noun) => `${n} ${noun}${n === 1 ? "" : "s"}`;
