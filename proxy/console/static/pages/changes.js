import { admin, entryPath } from "../api.js";
import { fill, h } from "../dom.js";
import { count, moment } from "../format.js";
import { log } from "../history.js";
import {
  ask,
  card,
  empty,
  entryLink,
  header,
  labelled,
  muted,
  note,
  region,
  tag,
} from "../parts.js";

const ACTIONS = { put: ["saved", "accent"], delete: ["deleted", "bad"], erase: ["erased", "warn"] };

const COLUMNS = {
  Time: (change) => muted(moment(change.time)),
  By: (change) => change.key,
  Action: (change) => tag(...ACTIONS[change.action]),
  What: ({ action, kind, name }) =>
    action === "erase"
      ? "a user's data"
      : [muted(`${kind.slice(0, -1)} `), action === "put" ? entryLink(kind, name) : name],
};

export function changesPage() {
  const text =
    "Whatever an admin saves, deletes or erases is listed here. Edits of the file are not.";
  const content = region(async () =>
    card(null, (await log("changes", {}, COLUMNS)) ?? empty("changes", "No changes yet", text)),
  );
  return [
    header("Changes", "Who changed what, and when."),
    h(".split.narrow", content, erasure(content)),
  ];
}

function erasure(changes) {
  const [input, outcome] = [h("input", { required: true, spellcheck: false }), h(".stack")];
  async function onsubmit(event) {
    event.preventDefault();
    const text =
      "Their stored turns, notes and calls are deleted under every key. This cannot be undone.";
    if (!(await ask(`Erase \`${input.value}\`?`, text, { action: "Erase" }))) return;
    try {
      const { turns, records, calls } = await admin("DELETE", entryPath("users", input.value));
      const erased = `${count(turns, "turn")}, ${count(records, "record")} and ${count(calls, "call")}`;
      fill(outcome, note("good", `Erased ${erased}.`));
      changes.reload();
    } catch (error) {
      fill(outcome, note("bad", error.message));
    }
  }
  const field = labelled("User", input, "As applications send it in `user`.");
  const submit = h(".actions", h("button.button.risky", "Erase their data"));
  return card("Erase a user", h("form.body", { onsubmit }, field, outcome, submit));
}
