// The pieces that panels are made of.

import { tool } from "./api.js";
import { h, patch, redraw } from "./dom.js";
import { icon } from "./icons.js";
import { refreshProject } from "./project.js";

const busy = new Set();

/**
 * A button whose action may take time or fail. While it runs, the button with
 * this id spins and takes no clicks. What the action returns is announced.
 */
export function button({ id, label, symbol, kind = "", about, action }) {
  async function onclick() {
    if (busy.has(id)) return;
    busy.add(id);
    redraw();
    try {
      const outcome = await action();
      if (outcome) {
        await refreshProject();
        toast(outcome);
      }
    } catch (failure) {
      toast(failure.message, "bad");
    }
    busy.delete(id);
    redraw();
  }
  const shown = busy.has(id) ? "spinner" : symbol;
  return h("button", { type: "button", class: `button ${kind}`, "aria-busy": busy.has(id), "aria-label": about, onclick }, shown && icon(shown), label);
}

/** Announces text. A failure stays until it is dismissed. */
export function toast(text, kind = "good") {
  const element = document.createElement("div");
  element.className = `toast ${kind}`;
  const dismiss = () => element.remove();
  patch(element, [
    icon(kind === "good" ? "check" : "alert"),
    h("span", null, text),
    h("button", { class: "button quiet", "aria-label": "Dismiss", onclick: dismiss }, icon("cross")),
  ]);
  const toasts = document.getElementById("toasts");
  toasts.replaceChildren(...[...toasts.querySelectorAll(".toast.bad")].slice(-2), element);
  if (kind === "good") setTimeout(dismiss, 5000);
}

/** Asks in a dialog. It resolves to the form's values, with the button's as `choice`, or to null if cancelled. */
export function ask({ title, text, fields = [], choices }) {
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "dialog-title");
  return new Promise((resolve) => {
    // The dialog's close event comes a frame late, and until then the button that asked would take no click.
    function end(answer) {
      resolve(answer);
      dialog.close();
      dialog.remove();
    }
    function onsubmit(event) {
      event.preventDefault();
      end(Object.fromEntries(new FormData(event.target, event.submitter)));
    }
    const decline = () => end(null);
    dialog.oncancel = dialog.onclose = decline;
    // Enter alone never agrees: the focus starts in a text field, or on Cancel.
    const cancel = { type: "button", class: "button", autofocus: !fields.some((field) => field.typed), onclick: decline };
    patch(dialog, [
      h("form", { onsubmit },
        h("h2", { id: "dialog-title" }, title),
        h("p", null, text),
        fields.map((field) => field.view),
        h("footer", null,
          h("button", cancel, choices.length ? "Cancel" : "Close"),
          choices.map(({ label, value, kind = "primary" }) => h("button", { class: `button ${kind}`, name: "choice", value }, label)))),
    ]);
    document.body.append(dialog);
    dialog.showModal();
  });
}

export const checkbox = (name, label) => ({ view: h("label", { class: "check" }, h("input", { type: "checkbox", name }), label) });

export const textField = (name, label, type = "text") => ({
  typed: true,
  view: h("label", { class: "field" }, label, h("input", { name, type, required: true, autofocus: true, autocomplete: "off", spellcheck: "false" })),
});

export const explainApproval = () =>
  void ask({
    title: "This tab cannot approve",
    text: ["Only a person can. Open the link that ", h("code", null, "sandbox-mcp ui"), " printed in its terminal; pressing Enter there prints a new one."],
    choices: [],
  });

/** Calls a tool, putting its questions to the person. It resolves to null if one is declined. */
export async function toolAsking(name, args) {
  for (const answers = new URLSearchParams(); ; ) {
    try {
      return await tool(name, args, { "sandbox-answers": answers.toString() });
    } catch (failure) {
      const question = failure.body?.question;
      if (!question) throw failure;
      const answer = await ask({ title: "This needs your approval", text: question.text, choices: APPROVALS });
      if (!answer) return null;
      answers.set(question.id, answer.choice);
    }
  }
}

export const APPROVALS = [{ label: "Always", value: "always", kind: "" }, { label: "Once", value: "once" }];

export const card = (title, tools, ...body) =>
  h("section", { class: "card", "aria-label": title }, h("header", null, h("h2", null, title), h("div", { class: "tools" }, tools)), body);

export const empty = (symbol, title, text, ...more) =>
  h("div", { class: `empty ${symbol === "alert" ? "bad" : ""}` }, h("div", { class: "emblem" }, icon(symbol)), h("h3", null, title), text && h("p", null, text), more);

export const loading = () => h("div", { class: "empty", role: "progressbar", "aria-label": "Loading" }, icon("spinner"));

export const pill = (text, kind = "") => h("span", { class: `pill ${kind}` }, text);

/** A line of a list: what it is, more about it, and what can be done. */
export const row = (key, title, detail, ...actions) =>
  h("li", { key }, h("div", { class: "what" }, h("div", { class: "mono" }, title), detail && h("small", null, detail)), h("div", { class: "tools" }, actions));

export const rows = (items) => h("ul", { class: "rows" }, items);
