// The page of the whole project, which also shows what ran in sandboxes that are gone.

import { followCommands } from "./commands.js";
import { h } from "./dom.js";
import { project } from "./project.js";
import { card } from "./widgets.js";

/** Stands in the tree like a sandbox, under a name that none can have. */
export const EVERYTHING = { name: "*" };

export function openEverything() {
  const life = new AbortController();
  const commands = followCommands("", life.signal);
  const running = () => project.sandboxes.filter((box) => box.state === "running").length;
  return {
    name: EVERYTHING.name,
    close: () => life.abort(),
    poll() {},
    view: () => [
      h("header", { class: "heading" },
        h("div", null,
          h("h1", null, "All activity"),
          h("p", null, project.sandboxes.length
            ? `${running()} of ${project.sandboxes.length} running`
            : ["No sandboxes yet. One appears when the model runs a command; to try it now: ", h("code", null, "sandbox-mcp exec -- uname -a")]))),
      h("div", { key: EVERYTHING.name, id: "panel", class: "everything" }, card("Commands", null, commands(project.sandboxes))),
    ],
  };
}
