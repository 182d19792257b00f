// What a sandbox was refused and has reached, its forwards, and the hosts that a person has approved.

import { post, tool, view } from "../api.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { icon } from "../icons.js";
import { offers, project } from "../project.js";
import { APPROVALS, ask, button, card, empty, explainApproval, loading, pill, row, rows } from "../widgets.js";

function destination({ host, port }) {
  if (!port) return host;
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

function open(sandbox) {
  let latest = null; // the view, or { failure }
  let polls = 0;

  const load = async () => (latest = await view("connections", { sandbox }).catch((failure) => ({ failure })));
  const connections = (refused) => latest?.connections?.filter((c) => c.refused === refused).sort((a, b) => a.host.localeCompare(b.host) || a.port - b.port) ?? [];

  function approving(label, host, act) {
    async function action() {
      if (!project.access.can_approve) return explainApproval();
      const outcome = await act(host);
      await load();
      return outcome;
    }
    return button({ id: `${label} ${host}`, label, about: `${label} ${host}`, kind: "small", action });
  }

  // The dialog holds the name still: a guest can change the list under the pointer.
  async function allow(host) {
    const answer = await ask({
      title: `Allow ${host}?`,
      text: `${sandbox} could then send that host anything that it holds.\nOnce lasts until it stops. Always is for every sandbox of this project.`,
      choices: APPROVALS,
    });
    if (!answer) return;
    await post(`/ui/hosts/${answer.choice}`, { host, sandbox });
    return `Allowed ${host}.`;
  }

  const revoke = (host) => post("/ui/hosts/revoke", { host }).then(() => `Revoked ${host}.`);

  function refusal(c) {
    const host = destination(c);
    return row(`${host} ${c.reason}`, host, `Refused ${count(c.count, "time")}${c.allowed_now ? "" : `: ${c.reason}`}`,
      c.allowed_now && pill("now allowed", "good"), c.askable && approving("Allow", host, allow));
  }

  function forward({ port, host_port }) {
    const close = () => tool("unexpose", { port: host_port }).then(() => `Closed port ${host_port}.`);
    const link = h("a", { href: `http://localhost:${Number(host_port)}/`, target: "_blank", rel: "noopener noreferrer" }, `localhost:${host_port}`, icon("outward"));
    return row(host_port, link, `to port ${port} of the sandbox`,
      offers("unexpose") && button({ id: `unexpose ${host_port}`, label: "Close", about: `Close port ${host_port}`, kind: "small", action: close }));
  }

  const reached = (c) => row(`${destination(c)} ${c.reason}`, destination(c), null, h("small", null, count(c.count, "connection")));
  const approved = (host) => row(host, host, null, approving("Revoke", host, revoke));
  const list = (title, items, ...none) => card(title, null, items.length ? rows(items) : empty(...none));

  return {
    poll: (box, visible) => (visible || polls++ % 3 === 0) && load(),
    badge: () => connections(true).filter((c) => c.askable).length,
    view(box) {
      if (!latest) return loading();
      if (latest.failure) return card("Network", null, empty("alert", "The connections cannot be read", latest.failure.message));
      return [
        list("Refused hosts", connections(true).map(refusal), "shield", "Nothing refused", "A host that the policy keeps this sandbox from shows here, for you to allow."),
        list("Forwards", (box.forwards ?? []).map(forward), "outward", "No forwards", "A port that the model exposes is linked here."),
        list("Reached hosts", connections(false).map(reached), "globe", "No connections", "The list starts afresh with the sandbox."),
        list("Approved for this project", latest.approved.map(approved), "check", "No approvals", "Hosts that you always allow are listed here."),
      ];
    },
  };
}

export default { id: "network", title: "Network", symbol: "globe", badgeKind: "warn", open };
