// The pages that sources, gateways and keys share. Each kind describes itself with:
//   kind                                        its name in the API
//   noun, about, create, created, destroy, afterwards, empty   its words
//   columns                                     for the list
//   blank(), context(), form(fields, draft, context, redraw)   for the settings
//   outlook(entry), links(entry)                what the settings lead to
//   follows, or tryLabel                        whether dry runs follow the typing, or a button
//   saved(entry), actions(entry, put)           optional

import { admin, entryPath, list } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { editPage, outlookOf, remove, settingsOf, title } from "./editor.js";
import { pretty } from "./format.js";
import * as parts from "./parts.js";
import { go } from "./router.js";

const { button, card, empty, header, note, state, tag } = parts;

export const NEW = "+new";

export function entryPage(page) {
  return async (name) => {
    if (!name) return listPage(page);
    const entry = name === NEW ? null : await admin("GET", entryPath(page.kind, name));
    if (entry?.status.origin === "file") return filePage(page, entry);
    return editPage(page, entry, await page.context());
  };
}

function listPage(page) {
  const create = () =>
    h("a.button.primary", { href: `#/${page.kind}/${NEW}` }, icon("plus"), page.create);
  const columns = {
    Name: ({ name }) => h("strong", parts.entryLink(page.kind, name)),
    State: ({ status }) => [
      state(status.state),
      status.warnings.length + status.conflicts.length > 0 &&
        !status.problem &&
        tag("warnings", "warn"),
    ],
    ...page.columns,
    "Kept in": ({ status }) => parts.muted(status.origin === "file" ? "the file" : "the store"),
  };
  const content = parts.region(async (probe) => {
    const entries = await list(page.kind, { query: { probe } });
    const body = entries.length
      ? parts.table(columns, entries)
      : empty(page.kind, ...page.empty, create());
    return card(null, body);
  });
  const check = page.tryLabel && button("Check all now", () => content.reload(true));
  return [header(`${page.noun}s`, page.about, check, create()), parts.refreshing(content)];
}

function filePage(page, entry) {
  const problems = h(".stack");
  const check =
    page.tryLabel &&
    button("Check now", async () => {
      try {
        const { status } = await admin("GET", entryPath(page.kind, entry.name), {
          query: { probe: true },
        });
        parts.toast(`Checked: \`${entry.name}\` is ${status.state}.`);
        go(location.hash);
      } catch (error) {
        fill(problems, note("bad", error.message));
      }
    });
  const drop = button("Delete the stored one", () => remove(page, entry, problems));
  const settings = card(
    "Settings",
    h(
      ".body",
      note(
        "plain",
        "This comes from the configuration file. Edit it there; it reloads when saved.",
      ),
      entry.status.hides_stored && note("warn", "It hides a stored entry of the same name.", drop),
      problems,
      h("pre", pretty(settingsOf(entry))),
    ),
  );
  return [title(page, entry, check), h(".split", settings, h(".stack", outlookOf(page, entry)))];
}
