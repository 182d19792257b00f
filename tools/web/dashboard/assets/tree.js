// The sandboxes, each under its parent.

import { arrowKeys, h } from "./dom.js";
import { EVERYTHING } from "./everything.js";
import { bytes } from "./format.js";
import { icon } from "./icons.js";

/** Returns the sandboxes in the order shown, each with its depth. */
function inTreeOrder(sandboxes) {
  const names = new Set(sandboxes.map((box) => box.name));
  const children = Map.groupBy(sandboxes, (box) => (names.has(box.parent) ? box.parent : ""));
  const below = (parent, depth) => (children.get(parent) ?? []).flatMap((box) => [{ box, depth }, ...below(box.name, depth + 1)]);
  return below("", 1);
}

export const stateName = (box) => (box.state === "workspace" ? "workspace kept" : box.state);

export function tree(sandboxes, chosen, choose) {
  const item = (name, depth, ...content) =>
    h("li", { key: name, role: "treeitem", "aria-level": depth, "aria-selected": name === chosen, tabindex: name === chosen ? 0 : -1, onclick: () => choose(name) }, content);
  return h("ul", { class: "tree", role: "tree", "aria-label": "Sandboxes", onkeydown: arrowKeys("ArrowUp", "ArrowDown") },
    item(EVERYTHING.name, 1, icon("pulse"), h("span", { class: "name" }, "All activity")),
    h("li", { key: "", class: "label", "aria-hidden": true }, "Sandboxes", h("span", null, sandboxes.length)),
    inTreeOrder(sandboxes).map(({ box, depth }) => {
      const now = box.usage && box.history.at(-1);
      return item(box.name, depth,
        h("span", { class: `dot ${box.state}` }),
        h("span", { class: "name", title: box.name }, box.name),
        h("small", null, now ? `${Math.round(now.cpu ?? 0)}% · ${bytes(now.memory_used)}` : stateName(box)));
    }));
}
