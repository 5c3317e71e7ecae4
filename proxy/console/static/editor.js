// The form that saves a source, a gateway or a key, beside what its settings would lead to.

import { admin, entryPath } from "./api.js";
import { fill, h } from "./dom.js";
import { absolve, blame, fieldsFor } from "./fields.js";
import { pretty } from "./format.js";
import * as parts from "./parts.js";
import { go, isDirty } from "./router.js";

const { ask, button, header, labelled, note, state } = parts;

export function editPage(page, entry, context) {
  const naming = { name: entry?.name };
  let draft = entry ? structuredClone(settingsOf(entry)) : page.blank();
  let source = null; // The text of the JSON view, while that is open.
  let pause;
  let latest = 0;
  const [controls, problems] = [h(".stack"), h(".stack")];
  const outlook = h(".stack", outlookOf(page, entry));
  const foresee = (...content) => fill(outlook, content).classList.remove("stale");

  function redraw() {
    const hint = "Letters, digits, `_`, `.` and `-`. It cannot be changed later.";
    const name = !entry && fieldsFor(naming).text("name", "Name", { required: true, hint });
    if (source === null)
      return fill(controls, name, page.form(fieldsFor(draft), draft, context, redraw));
    const oninput = ({ target }) => (source = target.value);
    const text = h("textarea.code", { value: source, rows: 18, spellcheck: false, oninput });
    fill(controls, name, labelled("Settings as JSON", text, "Any key of the configuration file."));
  }

  function current() {
    if (source === null) return draft;
    try {
      const value = JSON.parse(source);
      if (value?.constructor === Object) return value;
    } catch (error) {
      throw new Error(`The settings are not valid JSON. ${error.message}`);
    }
    throw new Error("The settings must be a JSON object.");
  }

  function put(body, query) {
    const headers = entry ? { "If-Match": `"${entry.etag}"` } : { "If-None-Match": "*" };
    const name = naming.name || "unnamed";
    return admin("PUT", entryPath(page.kind, name), { body, headers, query });
  }

  /** Runs a step of the form, and shows its failure where it can be mended. */
  async function attempt(step) {
    clearTimeout(pause);
    latest++;
    absolve(form);
    fill(problems);
    if (form.ariaBusy === "true") return;
    form.ariaBusy = "true";
    try {
      await step();
    } catch (error) {
      if (error.preview) foresee(outlookOf(page, error.preview, error));
      if (error.code === "edit_conflict") {
        const reload = button("Discard mine and load theirs", () => go(location.hash));
        fill(problems, note("bad", error.message, reload));
      } else if (error.preview) {
        if (step === save) fill(problems, note("bad", `Not saved. ${error.message}`));
      } else if (!blame(form, error)) fill(problems, note("bad", error.message));
    }
    form.ariaBusy = "false";
  }

  async function save() {
    const saved = await put(current());
    isDirty.set(false);
    parts.toast(`${page.noun} \`${saved.name}\` is ${entry ? "saved" : page.created}.`);
    await page.saved?.(saved);
    go(`#/${entryPath(page.kind, saved.name)}`);
  }

  async function rehearse() {
    const tried = await put(current(), { dry_run: true });
    const verdict =
      tried.status.state === "ok" && note("good", "It answered. Nothing is saved yet.");
    foresee(verdict, outlookOf(page, tried));
  }

  /** Follows the typing, so a half-finished field only dims the last good answer. */
  async function follow() {
    const run = ++latest;
    const tried = await (async () => put(current(), { dry_run: true }))().catch((e) => e.preview);
    if (run !== latest) return;
    if (tried) foresee(outlookOf(page, tried));
    else outlook.classList.add("stale");
  }

  const toggle = button(
    "Edit as JSON",
    () =>
      attempt(async () => {
        draft = current();
        source = source === null ? pretty(draft) : null;
        toggle.textContent = source === null ? "Edit as JSON" : "Edit as a form";
        redraw();
      }),
    ".quiet",
  );
  const form = h(
    "form.card",
    {
      onsubmit(event) {
        event.preventDefault();
        attempt(save);
      },
      oninput() {
        isDirty.set(true);
        clearTimeout(pause);
        if (page.follows) pause = setTimeout(follow, 250);
        else if (page.tryLabel && outlook.querySelector(".note, .tool"))
          outlook.classList.add("stale");
      },
    },
    h("header", h("h2", "Settings"), toggle),
    h(".body", controls),
    h(
      "footer",
      problems,
      h(
        ".actions",
        h("button.button.primary", entry ? "Save" : page.create),
        page.tryLabel && button(page.tryLabel, () => attempt(rehearse)),
        h("a.button.quiet", { href: `#/${page.kind}` }, "Cancel"),
      ),
    ),
  );
  redraw();
  const alerts = h(".stack");
  const actions = entry && [
    page.actions?.(entry, (body) =>
      attempt(async () => {
        await page.saved(await put(body));
        go(location.hash);
      }),
    ),
    button(page.destroy ?? "Delete", () => remove(page, entry, alerts), ".risky"),
  ];
  return [title(page, entry, actions), alerts, h(".split", form, outlook)];
}

export async function remove(page, entry, problems) {
  const action = page.destroy ?? "Delete";
  const question = `${action} ${page.noun.toLowerCase()} \`${entry.name}\`?`;
  if (!(await ask(question, page.afterwards, { action }))) return;
  try {
    const headers = { "If-Match": `"${entry.etag}"` };
    await admin("DELETE", entryPath(page.kind, entry.name), { headers });
    parts.toast(`${page.noun} \`${entry.name}\` is gone.`);
    go(`#/${page.kind}`);
  } catch (error) {
    fill(problems, note("bad", error.message));
  }
}

export function outlookOf(page, entry, refusal) {
  const { problem, warnings = [], conflicts = [] } = entry?.status ?? {};
  const trouble = refusal?.code === "source_unavailable" ? refusal.message : problem;
  return [
    trouble && entry.status.state !== "stopped" && note("bad", trouble),
    conflicts
      .slice(0, 4)
      .map(({ stops_gateway: stops, gateway, message }) =>
        note(
          stops ? "bad" : "warn",
          page.follows ? message : `In gateway \`${gateway}\`: ${message}`,
        ),
      ),
    conflicts.length > 4 && note("warn", `There are ${conflicts.length - 4} more conflicts.`),
    warnings.map((warning) => note("warn", warning)),
    page.outlook(entry),
  ];
}

export const title = (page, entry, actions) => [
  h("a.back", { href: `#/${page.kind}` }, `${page.noun}s`),
  header(
    entry?.name ?? page.create,
    entry ? state(entry.status.state) : page.about,
    entry && page.links(entry),
    actions,
  ),
];

export const settingsOf = ({ name, etag, status, ...settings }) => settings;
