// Finds an element and readies it for an action. The result is script.go's outcome.
(maxText, action, selector, value) => {
  const controls = "a[href],button,input,select,textarea,summary,[role=button],[role=link],[role=tab],[contenteditable]";
  const final = problem => ({ problem, final: true });
  const plain = text => (text ?? "").replace(/\s+/g, " ").trim();
  const visible = e => e.checkVisibility({ visibilityProperty: true });
  const all = (css, root = document) => [
    ...root.querySelectorAll(css),
    ...[...root.querySelectorAll("*")].flatMap(e => (e.shadowRoot ? all(css, e.shadowRoot) : [])),
  ];
  const ownText = label => [...label.childNodes].filter(n => !n.matches?.(controls)).map(n => n.textContent).join("");
  const names = e =>
    [...[...(e.labels ?? [])].map(ownText), e.ariaLabel, e.placeholder, e.matches("[type=submit],[type=button]") ? e.value : "", e.innerText]
      .map(plain).filter(Boolean);

  function byText(text) {
    const wanted = plain(text).replace(/^"(.*)"$/, "$1").toLowerCase();
    for (const fits of [name => name == wanted, name => name.includes(wanted)]) {
      const control = all(controls).find(e => visible(e) && names(e).some(name => fits(name.toLowerCase())));
      if (control) return control;
      const others = all("body *").filter(e => visible(e) && fits(plain(e.textContent).toLowerCase()));
      const innermost = others.find((e, i) => !others[i + 1] || !e.contains(others[i + 1]));
      if (innermost) return innermost;
    }
  }

  function bySelector(css) {
    const found = all(css);
    return found.find(visible) ?? found[0];
  }

  function describe(e) {
    const name = e.getAttribute("name");
    const css = e.localName + (e.id ? "#" + CSS.escape(e.id) : name ? `[name=${JSON.stringify(name)}]` : "");
    return names(e).length ? `${css} (text=${names(e)[0].slice(0, 40)})` : css;
  }

  function click(e) {
    e.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    const box = [...e.getClientRects()].find(r => r.width && r.height);
    if (!box) return { problem: `${describe(e)} has no size` };
    const x = (Math.max(box.left, 0) + Math.min(box.right, innerWidth)) / 2;
    const y = (Math.max(box.top, 0) + Math.min(box.bottom, innerHeight)) / 2;
    const hit = e.getRootNode().elementFromPoint(x, y);
    if (e.contains(hit) || hit?.closest("label")?.control == e) return { x, y };
    return { problem: `${describe(e)} is ${hit ? "covered by " + describe(hit) : "off the page"}` };
  }

  function set(e, value) {
    // The prototype's setter, since frameworks ignore a change made through their own.
    Object.getOwnPropertyDescriptor(Object.getPrototypeOf(e), "value")?.set.call(e, value);
    for (const kind of ["input", "change"]) e.dispatchEvent(new Event(kind, { bubbles: true, composed: true }));
    return {};
  }

  function fill(e) {
    if (e.matches("select")) {
      const options = [...e.options];
      const option = options.find(o => o.value == value) ?? options.find(o => plain(o.label).toLowerCase() == plain(value).toLowerCase());
      return option ? set(e, option.value) : { problem: "there is no such option; there are: " + options.map(o => o.label).join(", ") };
    }
    if (e.matches("[type=checkbox],input[type=radio]")) {
      if (!/^(true|false)$/i.test(value)) return final(`${describe(e)} takes true or false`);
      const wanted = /true/i.test(value);
      if (e.checked != wanted) e.click();
      return e.checked == wanted ? {} : final(`${describe(e)} stayed ${e.checked}`);
    }
    if (e.matches("[type=file]")) return final("choose a file with the DevTools method DOM.setFileInputFiles");
    if (!e.isContentEditable && !e.matches("textarea,input:not([type=submit],[type=button],[type=reset],[type=image])")) {
      return final(`${describe(e)} is not a field`);
    }
    if (e.readOnly) return { problem: `${describe(e)} is read-only` };
    if (e.maxLength >= 0 && value.length > e.maxLength) return final(`${describe(e)} takes at most ${e.maxLength} characters`);
    e.focus();
    if (/^(date|time|month|week|color|range|number)/.test(e.type)) {
      const trial = Object.assign(e.cloneNode(), { value });
      if (trial.value != value.toLowerCase() && trial.value != value) return final(`${describe(e)}, of type ${e.type}, does not take that value`);
      return set(e, value);
    }
    if (!e.contains(e.getRootNode().activeElement) && !e.isContentEditable) return { problem: `${describe(e)} does not take the focus` };
    if (e.isContentEditable) getSelection().selectAllChildren(e);
    else e.select();
    if (value == "") document.execCommand("delete");
    return { insert: value != "" };
  }

  function whole(text) {
    return text.length > maxText ? final(`it has ${text.length} characters, over the limit of ${maxText}`) : { text };
  }

  if (action == "html") return whole(document.documentElement.outerHTML);
  let e = document.body ?? document.documentElement;
  try {
    if (selector) e = selector.startsWith("text=") ? byText(selector.slice(5)) : bySelector(selector);
  } catch {
    return final("that is not a CSS selector; to go by what an element says, write text=ITS WORDS");
  }
  if (!e) return { problem: "nothing matches; the page's controls are: " + (all(controls).filter(visible).slice(0, 40).map(describe).join(", ") || "none") };
  if (action == "text") return whole(e.matches("input,textarea,select") ? e.value : e.innerText ?? e.textContent);
  if (action == "fill") e = e.control ?? e;
  if (!visible(e)) return { problem: `${describe(e)} is hidden` };
  if (e.matches(":disabled")) return { problem: `${describe(e)} is disabled` };
  return action == "click" ? click(e) : fill(e);
}
