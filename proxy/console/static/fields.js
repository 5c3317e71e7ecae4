// Form fields, each bound to one key of an entry. An optional one that is empty removes its key.

import { fill, h, icon, prose } from "./dom.js";
import { button, labelled, select } from "./parts.js";

export const MASK = "***";

export function fieldsFor(draft) {
  const set = (key, value) => {
    if (value === undefined) delete draft[key];
    else draft[key] = value;
  };
  const place = (key, element) => {
    element.dataset.field = key;
    return element;
  };
  const group = (key, label, content, hint) =>
    place(key, h("fieldset.field", h("legend", label), content, hint && h("p.hint", prose(hint))));

  /** `read` turns the text into the key's value. Other options go to the element. */
  function text(key, label, { hint, element = "input", read = (value) => value, ...more } = {}) {
    const oninput = ({ target }) => {
      const typed = target.value.trim();
      set(key, typed || more.required ? read(typed) : undefined);
    };
    const value = [draft[key] ?? ""].flat().join(", ");
    const control = h(element, { value, oninput, spellcheck: false, autocomplete: "off", ...more });
    return place(key, labelled(label, control, hint));
  }

  const number = (key, label, options) =>
    text(key, label, { inputMode: "decimal", read: (value) => +value || value, ...options });

  const patterns = (key, label, options) =>
    text(key, label, { read: (value) => value.split(/[\s,]+/).filter(Boolean), ...options });

  function choice(key, label, options, hint) {
    const control = select(options, draft[key], (value) => set(key, value));
    return place(key, labelled(label, control, hint));
  }

  /** Tick boxes for a list of names. `known` maps a name to a remark; patterns get a box too. */
  function ticks(key, label, known, hint) {
    const boxes = [...new Set([...known.keys(), ...(draft[key] ?? [])])].map((name) => {
      const oninput = ({ target }) => {
        const others = (draft[key] ?? []).filter((other) => other !== name);
        draft[key] = target.checked ? [...others, name] : others;
      };
      return tick(name, known.get(name), draft[key]?.includes(name), oninput);
    });
    return group(key, label, boxes.length > 0 && h(".ticks", boxes), hint);
  }

  /** A feature that is off until its key holds `on`. Settings that it had come back with it. */
  function feature(key, label, remark, on) {
    const value = draft[key] || on;
    const oninput = ({ target }) => set(key, target.checked ? value : undefined);
    return place(key, tick(label, remark, Boolean(draft[key]), oninput));
  }

  /** Rows of a name and a secret value. */
  function secrets(key, label, hint) {
    const pairs = Object.entries(draft[key] ?? {});
    const element = h(".pairs");
    const store = () => {
      const named = pairs.filter(([name]) => name);
      set(key, named.length ? Object.fromEntries(named) : undefined);
    };
    const row = (pair, index) => {
      const isStored = pair[1] === MASK;
      const input = (side, name, more) => {
        const oninput = ({ target }) => {
          pair[side] = target.value || (side && isStored ? MASK : "");
          store();
        };
        const value = pair[side] === MASK ? "" : pair[side];
        return h("input", { value, oninput, "aria-label": name, spellcheck: false, ...more });
      };
      const remove = button(icon("close"), () => change(() => pairs.splice(index, 1)), ".quiet");
      remove.ariaLabel = `Remove header ${pair[0]}`;
      return h(
        ".pair",
        input(0, "Header name", { placeholder: "Authorization" }),
        input(1, "Header value", {
          type: "password",
          autocomplete: "new-password",
          placeholder: isStored ? "Stored. Type to replace" : "Bearer …",
        }),
        remove,
      );
    };
    const add = button(
      [icon("plus"), "Add header"],
      () => change(() => pairs.push(["", ""])),
      ".quiet",
    );
    const change = (edit) => {
      edit();
      store();
      fill(element, pairs.map(row), add);
      ([...element.querySelectorAll(".pair > :first-child")].at(-1) ?? add).focus();
      element.dispatchEvent(new Event("input", { bubbles: true }));
    };
    return group(key, label, fill(element, pairs.map(row), add), hint);
  }

  return { text, number, patterns, choice, ticks, feature, secrets };
}

function tick(label, remark, checked, oninput) {
  const box = h("input", { type: "checkbox", checked, oninput, "aria-label": label });
  return h("label.tick", box, h("span", label), h("small", remark));
}

/** Shows an error beside the field that it names. False if the form has no such field. */
export function blame(form, error) {
  const field = form.querySelector(`[data-field="${CSS.escape(error.param?.split(".")[0])}"]`);
  if (!field) return false;
  field.closest("details")?.setAttribute("open", "");
  field.append(h("p.mistake", { role: "alert" }, prose(error.message)));
  const control = field.querySelector("input, select, textarea");
  control?.setAttribute("aria-invalid", "true");
  control?.focus();
  return true;
}

export function absolve(form) {
  for (const message of form.querySelectorAll(".mistake")) message.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) control.ariaInvalid = null;
}
