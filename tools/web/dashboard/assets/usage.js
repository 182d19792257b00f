// The last minute of a sandbox's CPU, memory and processes.

import { h } from "./dom.js";
import { bytes, count } from "./format.js";

export function usage(box) {
  const now = box.usage && box.history.at(-1);
  const series = (name) => box.history.map((sample) => sample[name]).filter(Number.isFinite);
  return h("div", { class: "gauges" },
    gauge("CPU", now?.cpu >= 0 && `${Math.round(now.cpu)}%`, box.cpus && `of ${box.cpus * 100}%`, series("cpu"), 100),
    gauge("Memory", now && bytes(now.memory_used), box.memory && `of ${bytes(box.memory)}`, series("memory_used"), 32 << 20),
    gauge("Processes", now && String(now.processes), now && count(box.running_jobs?.length ?? 0, "job"), series("processes"), 8));
}

/** The chart's top follows the values, but is never below floor, so that noise looks like noise. */
function gauge(title, value, detail, values, floor) {
  const top = 1.15 * Math.max(floor, ...values);
  const points = values.map((v, i) => `${i},${(34 - (33 * v) / top).toFixed(2)}`);
  return h("section", { class: `card gauge ${title.toLowerCase()}`, "aria-label": title },
    h("h2", null, title),
    h("p", null, value ? h("strong", null, value) : h("span", null, "–"), h("small", null, detail)),
    h("svg", { viewBox: `0 0 ${Math.max(1, points.length - 1)} 40`, preserveAspectRatio: "none", "aria-hidden": true },
      points.length > 1 && h("polygon", { points: `0,40 ${points.join(" ")} ${points.length - 1},40` }),
      points.length > 1 && h("polyline", { points: points.join(" ") })));
}
