// The page: signing in, the frame, and the loop that keeps it current.

import { hasKey, post, setKey, sleep } from "./api.js";
import { h, mount, redraw } from "./dom.js";
import { EVERYTHING, openEverything } from "./everything.js";
import { icon } from "./icons.js";
import { project, refreshProject } from "./project.js";
import { openSandbox } from "./sandbox.js";
import { tree } from "./tree.js";
import { ask, button, empty, explainApproval, loading, textField, toast } from "./widgets.js";

const route = { sandbox: null, tab: null }; // mirrored in the address's fragment
let opened = null;
let redeeming = false;

async function readAddress() {
  const fragment = new URLSearchParams(location.hash.slice(1));
  go({ sandbox: fragment.get("sandbox") ?? route.sandbox, tab: fragment.get("tab") ?? route.tab });
  if (!fragment.has("link")) return;
  redeeming = true;
  try {
    await signIn((await post("/ui/redeem", { code: fragment.get("link") })).key);
  } catch (failure) {
    toast(failure.message, "bad");
  }
  redeeming = false;
  redraw();
}

async function signIn(key) {
  setKey(key);
  project.access = null;
  await refreshProject();
}

function go(change) {
  Object.assign(route, change);
  history.replaceState(null, "", `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`);
  redraw();
  pollPanels();
}

/** Returns the sandbox to show, or EVERYTHING, and has its page open. */
function current() {
  const boxes = project.sandboxes ?? [];
  const named = (name) => [EVERYTHING, ...boxes].find((box) => box.name === name);
  const staying = opened?.name !== EVERYTHING.name && named(opened?.name);
  const box = named(route.sandbox) || staying || named("default") || boxes.find((b) => b.state === "running") || EVERYTHING;
  if (box.name !== opened?.name) {
    opened?.close();
    opened = box === EVERYTHING ? openEverything() : openSandbox(box.name);
  }
  return box;
}

async function pollPanels() {
  const box = project.access && project.sandboxes && current();
  if (box && !project.failure) await opened.poll(box, route.tab);
  redraw();
}

function page() {
  if (redeeming) return loading();
  if (!hasKey() || project.failure?.status === 401) return locked();
  if (!project.sandboxes || !project.access) return project.failure ? empty("alert", "The project cannot be read", project.failure.message) : loading();
  const box = current();
  document.title = `${project.dir.split("/").at(-1)} · sandbox-mcp`;
  return h("div", { class: `frame ${project.failure ? "stale" : ""}` },
    sidebar(box),
    h("main", null,
      project.failure && h("div", { class: "banner", role: "alert" }, icon("alert"), `${project.failure.message} This is how things last stood; trying again.`),
      opened.view(box, route.tab, (tab) => go({ tab }))));
}

function sidebar(box) {
  return h("nav", { "aria-label": "Project" },
    h("header", null,
      h("img", { src: "/assets/logo.svg", alt: "" }),
      h("div", null, h("strong", null, project.dir.split("/").at(-1)), h("small", { title: project.dir }, project.dir))),
    tree(project.sandboxes, box.name, (sandbox) => go({ sandbox })),
    h("footer", null,
      project.access.can_approve
        ? h("span", { class: "access" }, icon("shield"), "You can approve")
        : h("button", { class: "button quiet", onclick: explainApproval }, icon("lock"), "Cannot approve"),
      h("button", { class: "button quiet", "aria-label": "Switch between light and dark", onclick: switchTheme }, icon("theme"))));
}

function locked() {
  async function useToken() {
    const answer = await ask({
      title: "Use the API token",
      text: "It is the token of serve --http. With it this page can do everything but approve.",
      fields: [textField("token", "Token", "password")],
      choices: [{ label: "Open" }],
    });
    if (!answer) return;
    await signIn(answer.token.replace(/[^!-~]/g, ""));
    if (project.failure) throw new Error("That is not this server's token.");
  }
  return h("main", { class: "alone" },
    empty("lock", "Open the dashboard from a terminal", "Each link works once. For a new one, press Enter where this runs, or start it in your project:",
      h("code", null, "sandbox-mcp ui"), button({ id: "token", label: "Use the API token instead", kind: "quiet", action: useToken })));
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
}

async function keepCurrent() {
  for (; ; await sleep(1000)) {
    if (document.hidden || !hasKey() || project.failure?.status === 401) continue;
    await refreshProject();
    redraw();
    await pollPanels();
  }
}

if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
addEventListener("hashchange", readAddress);
readAddress().then(keepCurrent);
mount(document.getElementById("app"), page);
