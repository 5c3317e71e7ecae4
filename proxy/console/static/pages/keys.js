import { list, ROOT } from "../api.js";
import { h } from "../dom.js";
import { settingsOf } from "../editor.js";
import { MASK } from "../fields.js";
import { ask, button, callsLink, card, muted, tag } from "../parts.js";

const TYPES = {
  private: "Private: for a server, with server-side tools",
  public: "Public: for a browser, with client-side tools only",
  admin: "Admin: everything, and this console",
};

async function context() {
  const gateways = await list("gateways");
  return new Map([
    ["*", "every gateway and provider"],
    ...gateways.map((each) => [each.name, each.model]),
  ]);
}

function form(fields, draft, gateways) {
  draft.gateways ??= ["*"];
  return [
    fields.choice("type", "Type", TYPES),
    fields.ticks("gateways", "Gateways", gateways),
    h(
      ".row",
      fields.patterns("allow_tools", "Allow only", { placeholder: "*" }),
      fields.patterns("deny_tools", "Deny", { placeholder: "e.g. delete_*" }),
    ),
    fields.text("rate_limit", "Rate limit", { placeholder: "e.g. 100/minute" }),
  ];
}

function outlook(key) {
  const gateway = key?.gateways?.find((name) => /^[\w.-]+$/.test(name)) ?? "GATEWAY";
  const example = [
    `curl ${ROOT}v1/chat/completions \\`,
    `  -H "Authorization: Bearer $KEY" \\`,
    `  -d '{"model": "${gateway}",`,
    `       "messages": [{"role": "user", "content": "Hello"}]}'`,
  ];
  const text =
    "Any OpenAI client works: give it this base URL, the key, and a gateway as its model.";
  return card("Using it", h(".body", h("p", text), h("pre", example.join("\n"))));
}

async function saved({ name, key }) {
  if (key === MASK) return;
  const secret = h("input.mono", { value: key, readOnly: true, "aria-label": "Secret" });
  secret.onfocus = () => secret.select();
  const copy = button("Copy", async () => {
    await navigator.clipboard.writeText(key);
    copy.textContent = "Copied";
  });
  const warning = h("p", "Copy it now. Only its hash is kept, so it cannot be shown again.");
  const content = [warning, h(".secret", secret, navigator.clipboard && copy)];
  await ask(`The secret of \`${name}\``, content, {
    action: "Done",
    style: ".primary",
    cancel: null,
  });
}

const actions = (key, put) =>
  button("New secret", async () => {
    const text = "The old secret stops working within two seconds, everywhere.";
    if (await ask(`Give \`${key.name}\` a new secret?`, text, { action: "Replace it" })) {
      put({ ...settingsOf(key), key: undefined });
    }
  });

export const keys = {
  kind: "keys",
  noun: "Key",
  about: "Who may call, which gateways they may use, and which tools they may run.",
  create: "Issue key",
  created: "issued",
  destroy: "Revoke",
  afterwards: "It stops working within two seconds, everywhere. This cannot be undone.",
  empty: ["No keys yet", "Give each application a key of its own."],
  columns: {
    Type: ({ type = "private" }) => tag(type, { admin: "accent", public: "client" }[type]),
    Gateways: ({ gateways }) => (gateways ? gateways.join(", ") || muted("none") : "all"),
    "Denied tools": ({ deny_tools }) => deny_tools?.join(", ") || muted("none"),
    "Rate limit": ({ rate_limit, type }) =>
      rate_limit ?? muted(type === "public" ? "60/minute" : "none"),
  },
  blank: () => ({ gateways: [] }),
  context,
  form,
  outlook,
  saved,
  actions,
  links: ({ name }) => callsLink({ key: name }),
};
