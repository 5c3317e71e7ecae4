// Signing in, and the frame around every page.

import { admin, ROOT, session } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { entryPage } from "./entries.js";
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
  const element = button(
    label(),
    () => {
      const next = THEMES[(THEMES.indexOf(theme()) + 1) % THEMES.length];
      localStorage.setItem("toolweave.theme", (document.documentElement.dataset.theme = next));
      fill(element, label());
    },
    ".quiet",
  );
  return element;
}

function frame() {
  const [main, who] = [h("main"), h("span", "Sign out")];
  const nav = h("nav", { "aria-label": "Pages" }, [...PAGES.keys()].map(navigation));
  const focusPage = () => main.querySelector("h1")?.focus();
  const leave = button([icon("leave"), who], () => signIn(), ".quiet");
  fill(
    document.body,
    h(
      "aside.side",
      button("Skip to the page", focusPage, ".skip"),
      brand(),
      nav,
      h("footer", themeButton(), leave),
    ),
    main,
    h(".toasts", { role: "status" }),
  );
  let latest = 0;
  route(async () => {
    const run = ++latest;
    main.ariaBusy = "true";
    let content;
    try {
      const { section: asked, name, query } = here();
      const section = PAGES.has(asked) ? asked : "sources";
      for (const link of nav.querySelectorAll("a")) {
        link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
      }
      const [status, page] = await Promise.all([
        admin("GET", "status"),
        PAGES.get(section)(name, query),
      ]);
      who.textContent = `Sign out (${status.key})`;
      content = [status.notices.map((notice) => note("warn", notice)), page];
    } catch (error) {
      const retry = button("Try again", () => go(location.hash));
      content = [header("This page cannot be shown"), note("bad", error.message, retry)];
    }
    if (run !== latest) return;
    fill(main, content).ariaBusy = "false";
    const heading = main.querySelector("h1");
    document.title = `${heading.textContent} · Toolweave`;
    (main.querySelector("[data-focus]") ?? heading).focus();
  });
}

const navigation = (section) => [
  GROUPS[section] && h("p", GROUPS[section]),
  h("a", { href: `#/${section}` }, icon(section), section[0].toUpperCase() + section.slice(1)),
];

document.documentElement.dataset.theme = localStorage.getItem("toolweave.theme") ?? "system";
addEventListener("revoked", () => signIn("Your key is no longer known. Sign in with another."));
if (session.key) frame();
else signIn();
