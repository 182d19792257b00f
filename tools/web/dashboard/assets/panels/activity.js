// A sandbox's commands, beside the output of its jobs.

import { followCommands } from "../commands.js";
import { card } from "../widgets.js";
import { openJobs } from "./jobs.js";

function open(name, signal) {
  const jobs = openJobs(name);
  const commands = followCommands(name, signal, jobs.add);
  return { poll: jobs.poll, view: (box) => [card("Commands", null, commands([box])), jobs.view(box)] };
}

export default { id: "activity", title: "Activity", symbol: "terminal", open };
