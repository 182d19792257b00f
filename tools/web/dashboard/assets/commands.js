// A list of commands as they start and end, with the other events of the audit log among them.

import { follow } from "./api.js";
import { h, redraw } from "./dom.js";
import { duration, moment } from "./format.js";
import { icon } from "./icons.js";
import { empty, loading, pill } from "./widgets.js";

const KEPT = 200;
const COMMANDS = ["exec", "job", "install", "clone"];
const SYMBOLS = { approval: "shield", secret: "lock", files: "changes", host: "outward" };

/** Follows one sandbox, or all if it is "". It returns the view, which takes those sandboxes. */
export function followCommands(sandbox, signal, onJob = () => {}) {
  let events = null; // newest first
  const expanded = new Set();

  function onEvent(event, id) {
    // A command with no exit code has its job as the detail, or else why it failed.
    const job = COMMANDS.includes(event.kind) && event.exit_code === undefined && !event.detail?.startsWith("failed: ") && event.detail;
    if (job) onJob(job);
    if (event.kind !== "connect") events = [{ ...event, id, job }, ...events.slice(0, KEPT - 1)];
    redraw();
  }
  follow({ sandbox, tail: KEPT }, signal, onEvent, () => {
    events ??= [];
    redraw();
  });

  function line(e, kind, symbol, outcome, text = e.subject) {
    function toggle() {
      if (!getSelection().isCollapsed) return;
      if (!expanded.delete(e.id)) expanded.add(e.id);
      redraw();
    }
    return h("li", { key: e.id, class: kind },
      icon(symbol),
      h("time", { datetime: e.time }, moment(e.time)),
      !sandbox && h("span", { class: "where" }, e.sandbox),
      h("button", { class: "command mono", "aria-expanded": expanded.has(e.id), onclick: toggle }, text),
      h("span", { class: "outcome" }, outcome));
  }

  function past(e) {
    const explained = [e.subject, e.detail].filter(Boolean).join(": ");
    if (e.job) return line(e, "", "play", pill(e.job.startsWith("job-") ? e.job : `job ${e.job}`));
    if (e.kind === "refuse") return line(e, "warn", "globe", pill("refused", "warn"));
    if (e.kind === "host" && e.exit_code) return line(e, "bad", "outward", pill(`host, exit ${e.exit_code}`, "bad"));
    if (!COMMANDS.includes(e.kind)) return line(e, "", SYMBOLS[e.kind] ?? "box", pill(e.kind), explained);
    if (e.exit_code === undefined) return line(e, "bad", "alert", pill("failed", "bad"), explained);
    return e.exit_code === 0 ? line(e, "good", "check", duration(e.duration_ms ?? 0)) : line(e, "bad", "cross", pill(`exit ${e.exit_code}`, "bad"));
  }

  const present = (box) =>
    (box.running_commands ?? []).toReversed().map(({ command, started }) =>
      line({ id: `${box.name} ${started}`, time: started, sandbox: box.name }, "now", "spinner", duration(Date.now() - Date.parse(started)), command));

  return (boxes) => {
    if (!events) return loading();
    const lines = [...boxes.flatMap(present), ...events.map(past)];
    return lines.length ? h("ol", { class: "commands" }, lines) : empty("terminal", "No commands yet", "What the model runs shows here as it happens.");
  };
}
