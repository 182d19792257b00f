// The sandboxes, each under its parent.

import { arrowKeys, h } from "./dom.js";
import { bytes } from "./format.js";

/** Returns the sandboxes in the order shown, each with its depth. */
export function inTreeOrder(sandboxes) {
  const names = new Set(sandboxes.map((box) => box.name));
  const children = Map.groupBy(sandboxes, (box) => (names.has(box.parent) ? box.parent : ""));
  const below = (parent, depth) => (children.get(parent) ?? []).flatMap((box) => [{ box, depth }, ...below(box.name, depth + 1)]);
  return below("", 1);
}

export const stateName = (box) => (box.state === "workspace" ? "workspace kept" : box.state);

export function tree(sandboxes, chosen, choose) {
  return h("ul", { class: "tree", role: "tree", "aria-label": "Sandboxes", onkeydown: arrowKeys("ArrowUp", "ArrowDown") },
    inTreeOrder(sandboxes).map(({ box, depth }) => {
      const selected = box.name === chosen;
      const now = box.usage && box.history.at(-1);
      return h("li", { key: box.name, role: "treeitem", "aria-level": depth, "aria-selected": selected, tabindex: selected ? 0 : -1, onclick: () => choose(box.name) },
        h("span", { class: `dot ${box.state}` }),
        h("span", { class: "name", title: box.name }, box.name),
        h("small", null, now ? `${Math.round(now.cpu ?? 0)}% · ${bytes(now.memory_used)}` : stateName(box)));
    }));
}
