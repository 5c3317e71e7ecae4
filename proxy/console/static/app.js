// Signing in, and the frame around every page.

import { admin, ROOT, session } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { entryPage } from "./editor.js";
import { callsPage } from "./pages/calls.js";
import { changesPage } from "./pages/changes.js";
import { gateways } from "./pages/gateways.js";
import { keys } from "./pages/keys.js";
import { playgroundPage } from "./pages/playground.js";
import { sources } from "./pages/sources.js";
import { usagePage } from "./pages/usage.js";
import { button, header, labelled, note } from "./parts.js";
import { go, here, route } from "./router.js";

const PAGES = new Map([
  ["sources", entryPage(sources)],
  ["gateways", entryPage(gateways)],
  ["keys", entryPage(keys)],
  ["playground", playgroundPage],
  ["calls", callsPage],
  ["usage", usagePage],
  ["changes", changesPage],
]);
const GROUPS = { sources: "Configure", playground: "Try", calls: "Watch" };
const THEMES = ["system", "light", "dark"];

const capital = (word) => word[0].toUpperCase() + word.slice(1);
const brand = () =>
  h(".brand", h("img", { src: new URL("console/logo.svg", ROOT), alt: "" }), "Toolweave");

function signIn(reason) {
  session.key = null;
  route(() => {});
  const problem = h(".stack", reason && note("warn", reason));
  // A key travels in a header, which holds only ASCII.
  const input = h("input", { type: "password", required: true, pattern: "[ -~]+" });
  async function onsubmit(event) {
    event.preventDefault();
    try {
      const key = input.value.trim();
      await admin("GET", "status", { key });
      session.key = key;
      frame();
    } catch (error) {
      const known = { 401: "This key is not known.", 403: "This key is not of type `admin`." };
      fill(problem, note("bad", known[error.status] ?? error.message));
      input.select();
    }
  }
  const hint = "One with `type: admin` under `keys`. It stays in this tab until you close it.";
  const content = [brand(), h("h1", "Sign in to the console"), labelled("Admin key", input, hint)];
  const submit = h("button.button.primary", "Sign in");
  fill(document.body, h("main.entrance", h("form.card", { onsubmit }, content, problem, submit)));
  document.title = "Sign in · Toolweave";
  input.focus();
}

function themeButton() {
  const theme = () => document.documentElement.dataset.theme;
  const label = () => [icon("theme"), `Theme: ${theme()}`];
  const element = button(label(), () => {
    const next = THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length];
    localStorage.setItem("toolweave.theme", (document.documentElement.dataset.theme = next));
    fill(element, label());
  }, ".quiet");
  return element;
}

function frame() {
  const [main, nav, who] = [h("main"), h("nav", { "aria-label": "Pages" }), h("span", "Sign out")];
  const focusPage = () => main.querySelector("h1")?.focus();
  const leave = button([icon("leave"), who], () => signIn(), ".quiet");
  fill(
    document.body,
    button("Skip to the page", focusPage, ".skip"),
    h("aside.side", brand(), nav, h("footer", themeButton(), leave)),
    main,
    h(".toasts", { role: "status" }),
  );
  let latest = 0;
  route(async () => {
    const run = ++latest;
    const { section: asked, name, query } = here();
    const section = PAGES.has(asked) ? asked : "sources";
    fill(nav, [...PAGES.keys()].map((each) => navigation(each, each === section)));
    document.title = [name, capital(section), "Toolweave"].filter(Boolean).join(" · ");
    main.ariaBusy = "true";
    let content;
    try {
      const [status, page] = await Promise.all([admin("GET", "status"), PAGES.get(section)(name, query)]);
      who.textContent = `Sign out ${status.key}`;
      content = [status.notices.map((notice) => note("warn", notice)), page];
    } catch (error) {
      const retry = button("Try again", () => go(location.hash));
      content = [header(capital(section)), note("bad", error.message, retry)];
    }
    if (run !== latest) return;
    fill(main, content).ariaBusy = "false";
    (main.querySelector("[data-focus]") ?? main.querySelector("h1")).focus();
  });
}

const navigation = (section, isCurrent) => [
  GROUPS[section] && h("h2", GROUPS[section]),
  h("a", { href: `#/${section}`, "aria-current": isCurrent ? "page" : null }, icon(section), capital(section)),
];

document.documentElement.dataset.theme = localStorage.getItem("toolweave.theme") ?? "system";
addEventListener("revoked", () => signIn("Your key is no longer known. Sign in with another."));
if (session.key) frame();
else signIn();
