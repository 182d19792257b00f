// What the sandbox has changed in the files that it was given, and applying that to the host.
//
// The diff is never polled: the server applies what it last showed this page, so that must hold still while it is read.

import { tool, view } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, moment } from "../format.js";
import { icon } from "../icons.js";
import { offers } from "../project.js";
import { button, card, empty, loading, row, rows, toolAsking } from "../widgets.js";
import { parseDiff, showDiff, tally } from "./diff.js";

const alive = (box) => box.state === "running" || box.state === "paused";

function open(sandbox) {
  let shown = null; // { files, cut, notes, summary, view } or { failure }
  let leftAlone = []; // by the last apply
  let reading = null;
  let current = false; // read since the tab was opened

  function load() {
    reading ??= view("changes", { sandbox })
      .then(({ diff, cut, notes = [] }) => {
        const files = parseDiff(diff);
        const summary = h("div", { class: "tools" }, h("small", null, `${count(files.length, "file")} at ${moment(Date.now())}`), tally(files.flatMap((file) => file.lines)));
        shown = { files, cut, notes, summary, view: showDiff(files) };
      })
      .catch((failure) => void (shown = { failure }))
      .finally(() => {
        reading = null;
        redraw();
      });
    return reading;
  }

  function poll(box, visible) {
    const wanted = visible && alive(box);
    if (wanted && !current) load();
    current = wanted;
  }

  async function apply() {
    if (reading) throw new Error("The diff is being read again. Look at it, then apply.");
    const result = await toolAsking("apply", { sandbox });
    if (!result) return;
    leftAlone = [...result.conflicts, ...result.skipped].map((path) => row(path, path, result.reasons?.[path]));
    await load();
    return `Applied ${count(result.count, "change")}.${result.count ? "\nTo take that back: sandbox-mcp undo" : ""}`;
  }

  // Of the tools that start a stopped sandbox, listing its variables does the least.
  const start = () => tool("env", { sandbox }).then(() => `Started ${sandbox}.`);

  function body(box) {
    if (box.state === "stopped") {
      return empty("changes", "The sandbox is stopped", "Its files are kept, and can be compared while it runs.",
        offers("env") && button({ id: `start ${sandbox}`, label: "Start it", symbol: "play", action: start }));
    }
    if (!alive(box)) return empty("changes", "Only the workspace is left", "The next sandbox of this name gets it, with its changes.");
    if (!shown) return loading();
    if (shown.failure?.message.startsWith("nothing has been uploaded")) {
      return empty("changes", "No files from this machine", "Once the model has uploaded or synced a folder, what it changes there waits here for you to review.");
    }
    if (shown.failure) return empty("alert", "The changes cannot be read", shown.failure.message);
    if (shown.files.length === 0) return empty("check", "No changes", "The sandbox has changed nothing since its files were sent or applied.");
    const warnings = shown.cut ? ["This diff is too long to show whole, so it cannot be applied here. Use sandbox-mcp call diff and call apply."] : shown.notes;
    return [warnings.map((text) => h("p", { class: "banner warn" }, icon("alert"), text)), shown.view()];
  }

  function controls() {
    const pending = shown?.files?.length > 0;
    return [
      pending && shown.summary,
      button({ id: `diff ${sandbox}`, label: "Refresh", symbol: "refresh", kind: "small", action: load }),
      pending && !shown.cut && offers("apply") && button({ id: `apply ${sandbox}`, label: "Apply", symbol: "check", kind: "small primary", action: apply }),
    ];
  }

  return {
    poll,
    view: (box) => [
      leftAlone.length > 0 && card("Left alone", null, rows(leftAlone)),
      card("Pending changes", alive(box) && controls(), body(box)),
    ],
  };
}

export default { id: "changes", title: "Changes", symbol: "changes", open };
