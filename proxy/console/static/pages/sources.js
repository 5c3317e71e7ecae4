import { h } from "../dom.js";
import { callsLink, card, empty, entryLinks, labelled, select } from "../parts.js";
import { toolCard } from "../tools.js";

const KINDS = {
  url: "MCP server",
  functions_url: "Function list",
  functions: "Inline functions",
  command: "MCP over stdio",
  documents: "Documents",
};
const ONLY_FOR_MCP = ["url", "transport", "isolation", "send_context", "oauth", "forward_headers"];

const kindOf = (source) => Object.keys(KINDS).find((key) => key in source);

function form(fields, draft, _, redraw) {
  const kind = kindOf(draft) ?? "url";
  const onchange = (next) => {
    const url = draft.url ?? draft.functions_url ?? "";
    for (const key of next === "functions_url" ? ONLY_FOR_MCP : ["functions_url"])
      delete draft[key];
    Object.assign(
      draft,
      next === "functions_url" ? { functions_url: url } : { url, transport: next },
    );
    redraw().querySelector("select").focus();
  };
  const choices = {
    http: "MCP server (Streamable HTTP)",
    sse: "MCP server (legacy SSE)",
    functions_url: "List of protocol functions",
  };
  const chosen = kind === "url" ? (draft.transport ?? "http") : kind;
  const where =
    kind === "functions"
      ? h("p.hint", "Its functions are listed inline. Edit them as JSON.")
      : [
          labelled("Kind", select(choices, chosen, onchange)),
          fields.text(kind, "URL", { required: true, placeholder: "https://wiki.example.com/mcp" }),
        ];
  return [
    where,
    fields.secrets("headers", "Headers", "Stored encrypted, and never shown or sent to a new URL."),
    h(
      ".row",
      fields.text("prefix", "Prefix", {
        placeholder: "e.g. wiki_",
        hint: "Goes before each tool's name.",
      }),
      fields.number("timeout", "Timeout", { placeholder: "60", hint: "Seconds for one call." }),
    ),
    h(
      ".row",
      fields.patterns("include", "Include", { placeholder: "*", hint: "Only these tools." }),
      fields.patterns("exclude", "Exclude", { placeholder: "e.g. delete_*", hint: "Never these." }),
    ),
  ];
}

function outlook(source) {
  const status = source?.status;
  if (status?.tools?.length) {
    const users = h(
      "p.caption",
      "Gateways that offer it: ",
      entryLinks("gateways", status.used_by),
    );
    return [toolCard("Tools", status, { merged: false }), users];
  }
  const [title, text] = !status
    ? [
        "See its tools first",
        "Test the connection to see what it offers, and any collision, before anyone is affected.",
      ]
    : status.state === "ok"
      ? ["No tools", "It answered, but offers no tool that `include` and `exclude` let through."]
      : ["No tools yet", "They show here once it answers. Check its URL and its headers."];
  return card(null, empty("sources", title, text));
}

export const sources = {
  kind: "sources",
  noun: "Source",
  about: "The MCP servers and HTTP functions whose tools Toolweave runs.",
  create: "Register source",
  created: "registered",
  tryLabel: "Test connection",
  afterwards: "Gateways stop offering its tools. Calls that are running will finish.",
  empty: [
    "No sources yet",
    "Register an MCP server by its URL. You see its tools before anyone else does.",
  ],
  columns: {
    Where(source) {
      const kind = kindOf(source);
      return [KINDS[kind], kind !== "functions" && h("small.mono", source[kind])];
    },
    "#Tools": ({ status }) => status.tool_count,
    Gateways: ({ status }) => entryLinks("gateways", status.used_by),
  },
  links: ({ name }) => callsLink({ source: name }),
  blank: () => ({ url: "" }),
  context: async () => null,
  form,
  outlook,
};
