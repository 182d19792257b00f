// Line drawings on a grid of 24.

import { h } from "./dom.js";

const paths = {
  box: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  pulse: "M3 12h4l3-7 4 14 3-7h4",
  terminal: "M5 7l5 5-5 5M13 17h6",
  changes: "M12 4v10M7 9h10M7 19h10",
  globe: "M12 3a9 9 0 100 18 9 9 0 000-18zM3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18z",
  layers: "M12 4l9 5-9 5-9-5zM3 14.5l9 5 9-5",
  graph: "M3 9.5h5v5H3zM16 4h5v5h-5zM16 15h5v5h-5zM8 12h4M16 6.5h-4v11h4",
  clock: "M12 4a8 8 0 100 16 8 8 0 000-16zM12 8v4l2.5 2",
  skip: "M12 4a8 8 0 100 16 8 8 0 000-16zM6.5 17.5l11-11",
  pause: "M9 5v14M15 5v14",
  play: "M8 5l11 7-11 7z",
  stop: "M7 7h10v10H7z",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  check: "M5 13l4.5 4.5L19 7",
  cross: "M7 7l10 10M17 7L7 17",
  alert: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 018 0v3",
  shield: "M12 3l8 3v6c0 4.5-3.5 7.5-8 9-4.5-1.5-8-4.5-8-9V6zM9 12l2 2 4-4",
  refresh: "M20 12a8 8 0 11-2.5-5.8M19 3v4.5h-4.5",
  outward: "M8 16l9-9M9 7h8v8",
  theme: "M20 14A8.2 8.2 0 1110 4a6.5 6.5 0 0010 10z",
  spinner: "M12 4a8 8 0 018 8",
};

export const icon = (name) => h("svg", { class: `icon ${name}-icon`, viewBox: "0 0 24 24", "aria-hidden": true }, h("path", { d: paths[name] }));
