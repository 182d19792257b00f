// What the page knows of the project, and the recent usage of each sandbox.

import { get, view } from "./api.js";

const HISTORY = 60; // samples

export const project = {
  access: null, // the version, the tools that are on, and whether this tab can approve
  dir: "",
  sandboxes: null, // until the first answer
  failure: null,
};

export const offers = (tool) => project.access.tools.includes(tool);

export async function refreshProject() {
  try {
    project.access ??= await get("/ui/access");
    const overview = await view("overview");
    const before = new Map(project.sandboxes?.map((box) => [box.name, box]));
    project.sandboxes = overview.sandboxes.map((box) => withHistory(box, before.get(box.name), Date.parse(overview.time)));
    project.dir = overview.project;
    project.failure = null;
  } catch (failure) {
    project.failure = failure;
  }
}

/** Adds `history`: samples of usage whose `cpu` is a percentage of one CPU. */
function withHistory(box, before, time) {
  const history = box.state === "running" ? (before?.history ?? []) : [];
  const last = history.at(-1);
  if (!box.usage || time - last?.time < 500) return { ...box, history };
  const cpu = last && Math.max(0, (100_000 * (box.usage.cpu_seconds - last.cpu_seconds)) / (time - last.time));
  return { ...box, history: [...history.slice(1 - HISTORY), { ...box.usage, time, cpu }] };
}
