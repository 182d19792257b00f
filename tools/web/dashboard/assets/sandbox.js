// One sandbox: what it is, what can be done to it, and its panels.

import { tool } from "./api.js";
import { arrowKeys, h } from "./dom.js";
import { icon } from "./icons.js";
import { panels } from "./panels/index.js";
import { offers } from "./project.js";
import { stateName } from "./tree.js";
import { usage } from "./usage.js";
import { ask, button, checkbox, pill } from "./widgets.js";

/** Opens every panel on a sandbox, until close. */
export function openSandbox(name) {
  const life = new AbortController();
  const opened = panels.map((panel) => ({ ...panel, ...panel.open(name, life.signal) }));
  const shown = (tab) => opened.find((panel) => panel.id === tab) ?? opened[0];
  return {
    name,
    close: () => life.abort(),
    poll: (box, tab) => Promise.all(opened.map((panel) => panel.poll?.(box, panel === shown(tab)))),
    view: (box, tab, choose) => [
      heading(box),
      usage(box),
      tabs(box, opened, shown(tab), choose),
      h("div", { key: `${name}/${shown(tab).id}`, id: "panel", class: shown(tab).id, role: "tabpanel", "aria-labelledby": `tab-${shown(tab).id}` }, shown(tab).view(box)),
    ],
  };
}

function heading(box) {
  const facts = [box.isolation === box.driver ? box.isolation : `${box.isolation} (${box.driver})`, box.image && `image ${box.image}`, box.parent && `child of ${box.parent}`];
  const change = (name, label, symbol, done) =>
    offers(name) && button({ id: `${name} ${box.name}`, label, symbol, action: () => tool(name, { sandbox: box.name }).then(() => `${done} ${box.name}.`) });
  return h("header", { class: "heading" },
    h("div", null,
      h("div", { class: "title" }, h("h1", null, box.name), pill(stateName(box), box.state)),
      h("p", null, facts.filter(Boolean).join(" · "))),
    h("div", { class: "tools" },
      (box.state === "running" && change("pause", "Pause", "pause", "Paused")) || (box.state === "paused" && change("resume", "Resume", "play", "Resumed")),
      offers("destroy") && button({ id: `destroy ${box.name}`, label: "Destroy", symbol: "trash", kind: "risky", action: () => destroy(box) })));
}

async function destroy({ name, state, parent }) {
  const keeps = state !== "workspace" && !parent;
  const answer = await ask({
    title: `Destroy ${name}?`,
    text: keeps
      ? "Its processes end and what was installed is removed. Its workspace is kept for the next sandbox of this name."
      : "Its workspace is deleted for good, with any changes that were not applied.",
    fields: keeps ? [checkbox("wipe", "Delete the workspace too, with any changes that were not applied")] : [],
    choices: [{ label: "Destroy", kind: "danger" }],
  });
  if (!answer) return;
  await tool("destroy", { sandbox: name, wipe_workspace: !keeps || "wipe" in answer });
  return `Destroyed ${name}.`;
}

function tabs(box, opened, shown, choose) {
  return h("div", { class: "tabs", role: "tablist", onkeydown: arrowKeys("ArrowLeft", "ArrowRight") },
    opened.filter((panel) => panel === shown || !panel.hidden?.()).map((panel) => {
      const selected = panel === shown;
      const badge = panel.badge?.(box);
      return h("button", { id: `tab-${panel.id}`, role: "tab", "aria-selected": selected, "aria-controls": "panel", tabindex: selected ? 0 : -1, onclick: () => choose(panel.id) },
        icon(panel.symbol), panel.title, badge > 0 && pill(badge, panel.badgeKind));
    }));
}
