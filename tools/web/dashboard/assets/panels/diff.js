// A diff in git's format, as a list of files that fold.

import { h, redraw } from "../dom.js";
import { count } from "../format.js";
import { pill } from "../widgets.js";

const PAGE = 1500; // lines: shown at first, and added at a time

/** Returns the files. No line of content can pass for a header, since each has a sign before it. */
export function parseDiff(text) {
  const files = [];
  const begin = (name, facts = []) => files.push({ name, facts, lines: [] });
  let before, after; // the numbers of the next lines
  for (const line of text.split("\n")) {
    const file = files.at(-1);
    let match;
    if (line.startsWith("diff --git ")) begin(nameIn(line.slice("diff --git ".length)));
    else if ((match = /^([AMD]) (.*) \| folder, mode (\d+)$/s.exec(line))) begin(match[2], [{ A: "new", M: `mode ${match[3]}`, D: "deleted" }[match[1]]]);
    else if (!file || !line) continue;
    else if ((match = /^@@ -(\d+)\S* \+(\d+)/.exec(line))) {
      [before, after] = [Number(match[1]), Number(match[2])];
      file.lines.push({ kind: "hunk", text: line });
    } else if (file.lines.length === 0) file.facts.push(...factsIn(line));
    else if (line[0] === "+") file.lines.push({ kind: "added", after: after++, text: line });
    else if (line[0] === "-") file.lines.push({ kind: "removed", before: before++, text: line });
    else if (line[0] === " ") file.lines.push({ kind: "same", before: before++, after: after++, text: line });
    else file.lines.push({ kind: "hunk", text: line });
  }
  return files;
}

/** The header names the file twice, quoted with octal bytes if it is unusual. */
function nameIn(pair) {
  const name = pair.slice(0, pair.length >> 1);
  if (!name.startsWith('"')) return name.slice("a/".length);
  const bytes = name.slice('"a/'.length, -1).match(/\\[0-7]{3}|./gs).map((c) => (c.length > 1 ? parseInt(c.slice(1), 8) : c.charCodeAt(0)));
  return new TextDecoder("utf-8", { ignoreBOM: true }).decode(Uint8Array.from(bytes)).replaceAll("\n", "\\n");
}

function factsIn(header) {
  const [, change, type, mode] = /^(new file|deleted file|new) mode (\d\d)0?(\d+)$/.exec(header) ?? [];
  if (header.startsWith("Binary files ")) return ["binary or large: not shown"];
  if (change === "deleted file") return ["deleted"];
  if (change === "new") return [`mode ${mode}`];
  if (change) return type === "12" ? ["new", "link"] : mode === "644" ? ["new"] : ["new", `mode ${mode}`];
  return [];
}

export function tally(lines) {
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  return h("span", { class: "tally mono" }, h("ins", null, `+${count("added")}`), h("del", null, `−${count("removed")}`));
}

/** Returns the view. A file is described again only when more of it is asked for, so a long diff costs nothing to keep on screen. */
export function showDiff(files) {
  let lines = 0;
  const views = files.map((file, i) => describe(i, (lines += file.lines.length) <= PAGE ? PAGE : 0));
  function describe(i, limit) {
    const file = files[i];
    function more() {
      views[i] = describe(i, limit + PAGE);
      redraw();
    }
    return h("details", { open: limit > 0, ontoggle: ({ target }) => target.open && limit === 0 && more() },
      h("summary", null,
        h("span", { class: "mono" }, file.name),
        file.facts.map((fact) => pill(fact, { new: "good", deleted: "bad" }[fact] ?? "warn")),
        file.lines.length > 0 && tally(file.lines)),
      h("div", null, file.lines.slice(0, limit).map(({ kind, before, after, text }) =>
        h("div", { class: `line mono ${kind}` }, h("span", null, before), h("span", null, after), h("div", null, text.replace(/\r$/, "␍"))))),
      file.lines.length > limit && h("button", { class: "button small", onclick: more }, `Show more (${count(file.lines.length - limit, "line")} left)`));
  }
  return () => h("div", { key: files, class: "diff" }, views);
}
