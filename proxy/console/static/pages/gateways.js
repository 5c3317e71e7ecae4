import { admin, list } from "../api.js";
import { h, uniqueId } from "../dom.js";
import { count } from "../format.js";
import { card, empty, entryLinks, muted } from "../parts.js";
import { toolCard } from "../tools.js";

const BUILT_INS = new Map([
  ["DateTime", "the date and time"],
  ["Code", "JavaScript in a sandbox"],
  ["Remember", "notes for each user"],
  ["OpenUrl", "reads web pages"],
  ["WebSearch", "through your search service"],
]);
const HOSTED = ["builtin_tools", "skills", "shell", "tool_search"];

async function context() {
  const [sources, { providers }] = await Promise.all([list("sources"), admin("GET", "status")]);
  const remark = ({ state, tool_count }) => (state === "ok" ? count(tool_count, "tool") : state);
  return { providers, sources: new Map(sources.map(({ name, status }) => [name, remark(status)])) };
}

function form(fields, draft, { providers, sources }) {
  const starts = h(
    "datalist",
    { id: uniqueId() },
    providers.map((name) => h("option", `@${name}/`)),
  );
  return [
    fields.text("model", "Model", {
      list: starts.id,
      placeholder: `@${providers[0] ?? "provider"}/model`,
      hint: "Leave it empty for a gateway that only serves tools over MCP.",
    }),
    starts,
    fields.ticks(
      "sources",
      "Sources",
      sources,
      !sources.size && "There are none yet. Register one first.",
    ),
    fields.text("instructions", "Instructions", { element: "textarea", rows: 2, spellcheck: true }),
    h(
      ".row",
      fields.patterns("require_approval", "Ask before running", { placeholder: "e.g. delete_*" }),
      fields.number("max_steps", "Most steps in a turn", { placeholder: "20" }),
    ),
    h(
      "details.more",
      { open: HOSTED.some((key) => key in draft) },
      h("summary", "Built-ins, skills, shell and tool search"),
      h(
        ".stack",
        fields.ticks("builtin_tools", "Built-in tools", BUILT_INS),
        fields.patterns("skills", "Skills", { hint: "Names or globs, from `skills_dir`." }),
        h(
          ".ticks",
          fields.feature("shell", "Shell", "a virtual bash", {}),
          fields.feature("tool_search", "Tool search", "loads tools as they are needed", true),
        ),
      ),
    ),
  ];
}

function outlook(gateway) {
  const status = gateway?.status;
  if (!status?.tools?.length) {
    const text = "Tick a source to see the tools that the model would get, and any collision.";
    return card(null, empty("gateways", "No server-side tools", text));
  }
  const users = h("p.caption", "Keys that may use it: ", entryLinks("keys", status.used_by));
  return [toolCard("Merged namespace", status, { merged: true }), users];
}

export const gateways = {
  kind: "gateways",
  noun: "Gateway",
  about: "A model and its sources under one name, which applications send as their model.",
  create: "Create gateway",
  created: "created",
  follows: true,
  afterwards: "Applications can no longer use it. Requests that are running will finish.",
  empty: ["No gateways yet", "A gateway gives a model the tools of the sources that you choose."],
  columns: {
    Model: ({ model }) => (model ? h("span.mono", model) : muted("tools over MCP only")),
    "#Tools": ({ status }) => status.tool_count,
    Sources: ({ sources }) => sources?.join(", ") || muted("none"),
  },
  links: ({ name, model }) =>
    model && h("a.button", { href: `#/playground?gateway=${encodeURIComponent(name)}` }, "Try it"),
  blank: () => ({}),
  context,
  form,
  outlook,
};
