// The graphs that run_graph has run on this sandbox: a drawing of one, and a step's output.

import { view } from "../api.js";
import { h, redraw } from "../dom.js";
import { count, duration, moment, terminalText } from "../format.js";
import { icon } from "../icons.js";
import { card, empty, loading, pill } from "../widgets.js";

const [WIDTH, HEIGHT, ACROSS, DOWN] = [164, 50, 220, 66]; // of a step, and from one to the next
const QUIET = 5000; // between polls while the tab is not shown

const LOOKS = {
  waiting: ["idle", "clock"], running: ["now", "spinner"], succeeded: ["good", "check"], failed: ["bad", "cross"],
  skipped: ["idle", "skip"], cancelled: ["warn", "stop"], interrupted: ["warn", "alert"],
};
const tone = ({ state }) => LOOKS[state][0];

/** Puts each step in the column after its last parent, and near its parents' height. An edge that skips a column gets a lane through it. */
function arrange(steps) {
  const columns = [];
  const spots = new Map();
  const byID = new Map(steps.map((step) => [step.id, step]));
  function put(key, column, parents, step) {
    spots.set(key, { column, parents, step });
    (columns[column] ??= []).push(spots.get(key));
    return spots.get(key);
  }
  function lane(from, column) {
    if (column === from.column) return from;
    const key = `${from.step.id}/${column}`;
    return spots.get(key) ?? Object.assign(put(key, column, [lane(from, column - 1)]), { source: from.step });
  }
  function place(id) {
    if (spots.has(id)) return spots.get(id);
    const parents = byID.get(id).depends_on.map(place);
    const column = Math.max(-1, ...parents.map((parent) => parent.column)) + 1;
    return put(id, column, parents.map((parent) => lane(parent, column - 1)), byID.get(id));
  }
  steps.forEach((step) => place(step.id));

  const room = (spot) => (spot.step ? DOWN : DOWN - HEIGHT);
  const heightOf = (column) => column.reduce((sum, spot) => sum + room(spot), 0);
  const pull = ({ parents }) => parents.reduce((sum, parent) => sum + parent.y / parents.length, 0);
  const height = Math.max(...columns.map(heightOf));
  for (const column of columns) {
    let y = (height - heightOf(column)) / 2;
    for (const spot of column.sort((a, b) => pull(a) - pull(b))) {
      [spot.x, spot.y] = [spot.column * ACROSS, y + room(spot) / 2];
      y += room(spot);
    }
  }
  return { spots: columns.flat(), width: (columns.length - 1) * ACROSS + WIDTH, height };
}

function edge(from, to) {
  const [x, middle] = [from.x + WIDTH, (from.x + WIDTH + to.x) / 2];
  return h("path", { class: tone(from.step ?? from.source), d: `M${x} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}h${to.step ? 0 : WIDTH}` });
}

/** The page's policy allows no style attribute, so sizes are set on the element. */
const at = (box) => (element) => Object.entries(box).forEach(([side, pixels]) => (element.style[side] = `${pixels}px`));

function progress({ state, started, duration_ms, exit_code, timed_out }) {
  if (state === "running") return `running, ${duration(Date.now() - Date.parse(started))}`;
  if (timed_out) return "timed out";
  if (exit_code) return `exit ${exit_code}`;
  return state === "succeeded" ? duration(duration_ms ?? 0) : state;
}

function open(sandbox) {
  let latest = null; // the view's result, or { failure }
  let [graphID, stepID, polled] = ["", null, 0];

  async function poll(_, visible) {
    if (!visible && Date.now() - polled < QUIET) return;
    polled = Date.now();
    const asked = graphID;
    const result = await view("graphs", { sandbox, id: asked }).catch((failure) => ({ failure }));
    if (asked === graphID) latest = result;
    redraw();
  }

  function drawing(steps, chosen) {
    const { spots, width, height } = arrange(steps);
    function tile({ step, x, y }) {
      const onclick = () => ((stepID = step.id), redraw());
      const after = at({ left: x, top: y - HEIGHT / 2, width: WIDTH, height: HEIGHT });
      const title = step.depends_on.length ? `${step.id}, after ${step.depends_on.join(", ")}` : step.id;
      return h("button", { key: step.id, class: `step ${tone(step)}`, title, "aria-pressed": step === chosen, onclick, after },
        icon(LOOKS[step.state][1]), h("span", null, h("strong", null, step.id), h("small", null, progress(step))));
    }
    return h("div", { class: "drawing" },
      h("div", { after: at({ width, height }) },
        h("svg", { class: "edges", "aria-hidden": true }, spots.map((to) => to.parents.map((from) => edge(from, to)))),
        spots.filter((spot) => spot.step).map(tile)));
  }

  function controls(graph) {
    function onchange({ target }) {
      [graphID, stepID] = [target.selectedIndex === 0 ? "" : target.value, null];
      poll(null, true);
    }
    const done = graph.steps.filter((step) => step.state === "succeeded").length;
    return [
      h("small", null, `${done} of ${count(graph.steps.length, "step")} succeeded`, graph.duration_ms > 0 && ` · ${duration(graph.duration_ms)}`),
      pill(graph.state, tone(graph)),
      h("select", { "aria-label": "Graph", onchange, after: (select) => (select.value = graphID || graph.id) },
        latest.graphs.map(({ id, started }) => h("option", { key: id, value: id }, `${moment(started)} · ${id}`))),
    ];
  }

  function details(step) {
    const printed = terminalText([step.stdout, step.stderr].filter(Boolean).map((text) => text.replace(/\n?$/, "\n")).join(""));
    const remark = step.reason ?? (step.state === "running" ? "Its output shows when it ends." : "");
    return card(`Step ${step.id}`, pill(step.state, tone(step)),
      h("pre", { class: "output", tabindex: 0 }, h("strong", null, `$ ${step.command}\n`), printed, h("em", null, remark)));
  }

  function show() {
    if (!latest) return loading();
    if (latest.failure) return card("Graph", null, empty("alert", "The graphs cannot be read", latest.failure.message));
    const graph = latest.shown;
    if (!graph) return card("Graph", null, empty("graph", "No graphs", "The steps of run_graph show here as they run."));
    const first = (state) => graph.steps.find((step) => step.state === state);
    const chosen = graph.steps.find((step) => step.id === stepID) ?? first("failed") ?? first("running") ?? graph.steps.at(-1);
    return [card("Graph", controls(graph), drawing(graph.steps, chosen)), details(chosen)];
  }

  return { poll, view: show, hidden: () => !latest?.graphs?.length, badge: () => latest?.graphs?.filter((graph) => graph.running).length };
}

export default { id: "graphs", title: "Graphs", symbol: "graph", open };
