// The pieces that pages are made of.

import { entryPath } from "./api.js";
import { fill, h, icon, prose, uniqueId } from "./dom.js";

export const header = (title, about, ...actions) =>
  h("header.page", h("", h("h1", { tabIndex: -1 }, title), h("p", about)), h(".actions", actions));

export const card = (title, ...content) =>
  h("section.card", title && h("header", h("h2", title)), content);

export const button = (label, onclick, style = "") =>
  h(`button.button${style}`, { type: "button", onclick }, label);

export const tag = (text, tone = "plain") => h(`span.tag.${tone}`, text);

export const entryLink = (kind, name) => h("a", { href: `#/${entryPath(kind, name)}` }, name);

export const callsLink = (filter) =>
  h("a.button", { href: `#/calls?${new URLSearchParams(filter)}` }, "Its calls");

export const muted = (text) => h("span.muted", text);

export const entryLinks = (kind, names) =>
  names.length
    ? h(
        "span.names",
        names.map((name) => h("span", entryLink(kind, name))),
      )
    : muted("none");

const TONES = {
  ok: "good",
  connecting: "warn",
  inactive: "warn",
  cancelled: "plain",
  input_required: "plain",
  denied: "warn",
};

export const state = (name) => h(`span.state.${TONES[name] ?? "bad"}`, name);

/** `tone` is good, warn, bad or plain. */
export const note = (tone, text, ...actions) =>
  h(
    `.note.${tone}`,
    { role: tone === "bad" ? "alert" : "status" },
    icon({ good: "check", plain: "lock" }[tone] ?? "alert"),
    h("p", prose(text)),
    actions,
  );

export const empty = (picture, title, text, ...actions) =>
  h(".empty", icon(picture), h("h2", title), h("p", prose(text)), actions);

/** `columns` maps a heading to a function of the row. One that starts with `#` holds numbers. */
export function table(columns, rows) {
  const cells = (name, content) =>
    Object.entries(columns).map(([heading, show]) =>
      h(heading.startsWith("#") ? `${name}.number` : name, [content(heading, show)]),
    );
  const head = h(
    "tr",
    cells("th", (heading) => heading.replace(/^#/, "")),
  );
  const body = rows.map((row) =>
    h(
      "tr",
      cells("td", (_, show) => show(row)),
    ),
  );
  return h(".scroll", { tabIndex: 0 }, h("table", h("thead", head), h("tbody", body)));
}

/** `options` maps each value to its label. */
export function select(options, value, onchange) {
  const choices = Object.entries(options).map(([each, label]) =>
    h("option", { value: each, selected: each === value }, label),
  );
  return h("select", { onchange: (event) => onchange(event.target.value) }, choices);
}

export function labelled(label, control, hint) {
  control.id = uniqueId();
  const help = hint && h("p.hint", { id: uniqueId() }, prose(hint));
  if (help) control.setAttribute("aria-describedby", help.id);
  return h(".field", h("label", { htmlFor: control.id }, label), control, help);
}

export function toast(text) {
  const element = h(".toast", icon("check"), h("span", prose(text)));
  document.querySelector(".toasts").append(element);
  setTimeout(() => element.remove(), 4000);
}

/** Resolves to whether the main button was pressed. `cancel: null` leaves only that one. */
export function ask(title, content, { action, style = ".danger", cancel = "Cancel" }) {
  const heading = h("h2", { id: uniqueId() }, prose(title));
  const dialog = h(
    "dialog",
    { "aria-labelledby": heading.id },
    heading,
    typeof content === "string" ? h("p", prose(content)) : content,
    h(
      ".actions",
      cancel && button(cancel, () => dialog.close()),
      button(action, () => dialog.close("yes"), style),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

/**
 * An element that shows what `load` gives, or why it failed. Its `reload()` runs that again,
 * and an earlier run that ends later is dropped.
 */
export function region(load) {
  const element = h(".stack", h(".loading", { role: "status", "aria-label": "Loading" }));
  let latest = 0;
  element.reload = async (...options) => {
    const [run, started] = [++latest, performance.now()];
    element.ariaBusy = "true";
    const content = await load(...options).catch((error) =>
      note(
        "bad",
        error.message,
        button("Try again", () => element.reload()),
      ),
    );
    if (run !== latest) return;
    element.ariaBusy = "false";
    // A question that is slow to answer is asked less often.
    element.restsUntil = performance.now() + 10 * (performance.now() - started);
    const fresh = fill(element.cloneNode(), content);
    if (!fresh.isEqualNode(element)) fill(element, [...fresh.childNodes]);
  };
  element.reload();
  return element;
}

/** Reloads a region while it is on screen, but never from under the reader's hands. */
export function refreshing(element, isWanted = () => true) {
  const timer = setInterval(() => {
    if (!element.isConnected) return clearInterval(timer);
    const isHeld =
      element.matches(":focus-within, [aria-busy=true]") || !getSelection().isCollapsed;
    const isDue = !document.hidden && performance.now() > element.restsUntil;
    if (isDue && !isHeld && isWanted()) element.reload();
  }, 3000);
  return element;
}
