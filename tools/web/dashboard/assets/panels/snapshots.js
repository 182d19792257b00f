// The project's snapshots: taking one of this sandbox, restoring one to it, and deleting.

import { tool } from "../api.js";
import { bytes, moment } from "../format.js";
import { offers } from "../project.js";
import { ask, button, card, checkbox, empty, loading, row, rows, textField } from "../widgets.js";

function open(sandbox) {
  let latest = null; // the tool's result, or { failure }

  const load = async () => (latest = await tool("list_snapshots").catch((failure) => ({ failure })));

  /** A button that asks, calls the tool with the arguments made from the answer, and lists again. */
  function asking(name, look, question, argumentsOf, outcome) {
    async function action() {
      const answer = await ask(question);
      if (!answer) return;
      const args = argumentsOf(answer);
      await tool(name, args);
      await load();
      return `${outcome} ${args.snapshot_name}.`;
    }
    return offers(name) && button({ id: `${name} ${look.about}`, kind: "small", ...look, action });
  }

  const take = () =>
    asking("snapshot", { label: "Take a snapshot", symbol: "layers" }, {
      title: `Take a snapshot of ${sandbox}`,
      text: "It holds what was installed, the variables and the workspace. It replaces any snapshot of the same name.",
      fields: [textField("name", "Name")],
      choices: [{ label: "Take it" }],
    }, (answer) => ({ sandbox, snapshot_name: answer.name.trim() }), "Took the snapshot");

  const restore = (name) =>
    asking("restore", { label: "Restore", about: `Restore ${name}` }, {
      title: `Restore ${name} to ${sandbox}?`,
      text: "Its processes end. What is replaced is kept as the snapshot “previous”, until the next reset or restore.",
      fields: [checkbox("workspace", "Replace the workspace too")],
      choices: [{ label: "Restore" }],
    }, (answer) => ({ sandbox, snapshot_name: name, workspace: "workspace" in answer }), "Restored");

  const remove = (name) =>
    asking("delete_snapshot", { label: "Delete", about: `Delete ${name}`, kind: "small risky" }, {
      title: `Delete ${name}?`,
      text: "This cannot be undone.",
      choices: [{ label: "Delete", kind: "danger" }],
    }, () => ({ snapshot_name: name }), "Deleted");

  function list(box) {
    if (!offers("list_snapshots")) return empty("layers", "Snapshots are off", "The settings leave out the tool list_snapshots.");
    if (!latest) return loading();
    if (latest.failure) return empty("alert", "The snapshots cannot be listed", latest.failure.message);
    if (latest.snapshots.length === 0) return empty("layers", "No snapshots", "Take one before a risky step, and come back to it at any time.");
    return rows(latest.snapshots.map(({ name, size, created, sandbox: source, workspace }) =>
      row(name, name, `Of ${source}, ${workspace ? "with" : "without"} its workspace · ${bytes(size)} · ${moment(created)}`, !box.parent && restore(name), remove(name))));
  }

  return {
    poll: (box, visible) => visible && offers("list_snapshots") && load(),
    view: (box) => card("Snapshots of this project", !box.parent && box.state !== "workspace" && take(), list(box)),
  };
}

export default { id: "snapshots", title: "Snapshots", symbol: "layers", open };
