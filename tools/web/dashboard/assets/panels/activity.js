// Commands as they start and end, beside the output of jobs.

import { follow } from "../api.js";
import { h, redraw } from "../dom.js";
import { duration, moment } from "../format.js";
import { icon } from "../icons.js";
import { card, empty, loading, pill } from "../widgets.js";
import { openJobs } from "./jobs.js";

const KEPT = 200;
const COMMANDS = ["exec", "job", "install", "clone"];

function open(name, signal) {
  let events = null; // newest first
  const expanded = new Set();
  const jobs = openJobs(name);

  function onEvent(event, id) {
    const job = event.exit_code === undefined && /^[\w.-]+$/.test(event.detail ?? "") && COMMANDS.includes(event.kind) && event.detail;
    if (job) jobs.add(job);
    if (event.kind !== "connect") events = [{ ...event, id, job }, ...events.slice(0, KEPT - 1)];
    redraw();
  }
  follow({ sandbox: name, tail: KEPT }, signal, onEvent, () => {
    events ??= [];
    redraw();
  });

  function line(key, kind, symbol, time, text, ...outcome) {
    function toggle() {
      if (!getSelection().isCollapsed) return;
      if (!expanded.delete(key)) expanded.add(key);
      redraw();
    }
    return h("li", { key, class: kind },
      icon(symbol),
      h("time", { datetime: time }, moment(time)),
      h("button", { class: "command mono", "aria-expanded": expanded.has(key), onclick: toggle }, text),
      h("span", { class: "outcome" }, outcome));
  }

  function past(e) {
    const as = (kind, symbol, ...outcome) => line(e.id, kind, symbol, e.time, e.subject, outcome);
    if (e.job) return as("", "play", pill(`job ${e.job}`));
    if (e.kind === "refuse") return as("warn", "globe", pill("refused", "warn"));
    if (!COMMANDS.includes(e.kind)) return line(e.id, "", e.kind === "approval" ? "shield" : "check", e.time, [e.subject, e.detail].filter(Boolean).join(": "), pill(e.kind));
    if (e.exit_code === undefined) return line(e.id, "bad", "alert", e.time, `${e.subject}\n${e.detail}`, pill("failed", "bad"));
    return e.exit_code === 0 ? as("good", "check", duration(e.duration_ms ?? 0)) : as("bad", "cross", pill(`exit ${e.exit_code}`, "bad"));
  }

  function commands(box) {
    if (!events) return loading();
    const running = (box.running_commands ?? []).toReversed();
    if (events.length + running.length === 0) return empty("terminal", "No commands yet", "What your agent runs here shows as it happens.");
    return h("ol", { class: "commands" },
      running.map((c) => line(c.started, "now", "spinner", c.started, c.command, duration(Date.now() - Date.parse(c.started)))),
      events.map(past));
  }

  return { poll: jobs.poll, view: (box) => [card("Commands", null, commands(box)), jobs.view(box)] };
}

export default { id: "activity", title: "Activity", symbol: "terminal", open };
