// Views are functions that describe elements with h(). A string only ever
// becomes a text node or an attribute's value, so a guest's text stays text.

import { printable } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";

/**
 * Describes an element. Besides attributes and on… handlers, props may have
 * `key`, which ties the element to an item of a list, and `after`, which is
 * called with the element whenever it has been brought up to date.
 */
export const h = (tag, props, ...children) => ({ tag, props: props ?? {}, children });

/** Makes parent's children match, changing only what differs, so focus, scrolling and selection survive. */
export function patch(parent, children) {
  // What a condition leaves out still takes a place, so that its siblings keep theirs.
  const wanted = children.flat(Infinity).map((child) => (child?.tag ? child : child || child === 0 ? printable(String(child)) : ""));
  const keys = new Set(wanted.map((child) => child.props?.key));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = node.props?.key;
    if (key !== undefined) keys.has(key) ? kept.set(key, node) : node.remove();
  }
  let place = parent.firstChild;
  for (const child of wanted) {
    const key = child.props?.key;
    let node = key !== undefined ? kept.get(key) : place?.props?.key === undefined ? place : null;
    kept.delete(key);
    if (!node || node.localName !== child.tag) {
      const fresh = create(parent, child);
      if (node && node === place) {
        node.replaceWith(fresh);
        place = fresh;
      }
      node = fresh;
    }
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
    update(node, child);
  }
  while (place) {
    const next = place.nextSibling;
    place.remove();
    place = next;
  }
}

function create(parent, { tag }) {
  if (!tag) return document.createTextNode("");
  return tag === "svg" || parent.namespaceURI === SVG ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

function update(node, child) {
  if (!child.tag) {
    if (node.data !== child) node.data = child;
    return;
  }
  if (node.props === child.props) return; // a view that keeps a description spares the work of comparing it
  const before = node.props ?? {};
  node.props = child.props;
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (value === before[name] || name === "key" || name === "after") continue;
    if (name.startsWith("on")) node[name] = value;
    else if (value === undefined || value === null || (value === false && !name.startsWith("aria-"))) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  patch(node, child.children);
  child.props.after?.(node);
}

let draw = () => {};
let scheduled = false;

/** Shows view in root, now and after each redraw. */
export function mount(root, view) {
  draw = () => patch(root, [view()]);
  draw();
}

/** Asks for the page to be brought up to date, once for any number of calls. */
export function redraw() {
  if (scheduled) return;
  scheduled = true;
  requestAnimationFrame(() => {
    scheduled = false;
    draw();
  });
}

/** Returns a key handler that moves among the items of a tree or a tab list, and chooses the one it reaches. */
export function arrowKeys(previous, next) {
  return (event) => {
    const items = [...event.currentTarget.querySelectorAll("[aria-selected]")];
    const at = items.indexOf(document.activeElement);
    const item = items[{ [previous]: at - 1, [next]: at + 1, Home: 0, End: items.length - 1 }[event.key]];
    if (!item || event.altKey || event.metaKey || event.ctrlKey) return;
    event.preventDefault();
    item.focus();
    item.click();
  };
}
