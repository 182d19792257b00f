// The card of the activity panel that shows a job's output.

import { tool, view } from "../api.js";
import { h, redraw } from "../dom.js";
import { terminalText } from "../format.js";
import { offers } from "../project.js";
import { button, card, empty, loading, pill } from "../widgets.js";

const KEPT = 20; // names of jobs that may have ended

export function openJobs(sandbox) {
  let past = []; // newest first
  let chosen = null;
  let latest = null; // { name, output, running, exit_code } or { name, failure }
  let following = true;

  const names = (box) => [...new Set([...past.filter((job) => box.running_jobs?.includes(job)), ...(box.running_jobs ?? []), ...past])];
  const shown = (box) => (names(box).includes(chosen) ? chosen : names(box)[0]);

  async function poll(box, visible) {
    const name = shown(box);
    if (!visible || !name || box.state !== "running") return;
    const job = await view("job", { sandbox, name }).catch((failure) => ({ failure }));
    if (name === shown(box)) latest = { ...job, name };
    redraw();
  }

  function output(box, job) {
    if (!shown(box)) return empty("play", "No jobs", "Servers and slow commands run as jobs, and their output shows here.");
    if (!job) return box.state === "running" ? loading() : empty("pause", "The sandbox is not running", "The output of its jobs can be read while it runs.");
    if (job.failure) return empty("alert", "The output cannot be read", job.failure.message);
    return h("pre", {
      key: job.name, class: "output", tabindex: 0, "aria-label": `Output of ${job.name}`,
      onscroll: ({ target }) => (following = target.scrollHeight - target.scrollTop - target.clientHeight < 8),
      after: (element) => following && (element.scrollTop = element.scrollHeight),
    }, job.output ? terminalText(job.output) : h("em", null, "No output."));
  }

  function controls(box, job) {
    function onchange({ target }) {
      [chosen, following] = [target.value, true];
      poll(box, true);
    }
    async function stop() {
      const { running } = await tool("kill", { sandbox, name: job.name });
      await poll(box, true);
      return running ? `Asked ${job.name} to stop.` : `Stopped ${job.name}.`;
    }
    return [
      job?.running === false && (job.exit_code === null ? pill("ended") : pill(`exit ${job.exit_code}`, job.exit_code ? "bad" : "good")),
      h("select", { "aria-label": "Job", onchange, after: (select) => (select.value = shown(box)) }, names(box).map((name) => h("option", { key: name, value: name }, name))),
      job?.running && box.state === "running" && offers("kill") && button({ id: `kill ${sandbox} ${job.name}`, label: "Stop", symbol: "stop", kind: "small", action: stop }),
    ];
  }

  return {
    poll,
    add: (name) => (past = [name, ...past.filter((other) => other !== name)].slice(0, KEPT)),
    view(box) {
      const job = latest?.name === shown(box) ? latest : null;
      return card("Job output", shown(box) && controls(box, job), output(box, job));
    },
  };
}
