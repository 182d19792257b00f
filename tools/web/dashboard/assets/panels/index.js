// The tabs of a sandbox, in order. A panel is { id, title, symbol, open }.
// open(name, signal) is called when a sandbox is chosen, and signal aborts when it is left. It returns:
//
//   view(box)            what to show; box is the sandbox's entry in the overview
//   poll(box, visible)   optional; called every second and on a change of tab, and must not throw
//   badge(box)           optional; a number for the tab
//   hidden()             optional; true while the tab is of no use

import activity from "./activity.js";
import changes from "./changes.js";
import graphs from "./graphs.js";
import network from "./network.js";
import snapshots from "./snapshots.js";

export const panels = [activity, changes, network, snapshots, graphs];
