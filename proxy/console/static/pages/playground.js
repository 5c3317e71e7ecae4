import { admin, entryPath, list } from "../api.js";
import { Conversation } from "../conversation.js";
import { fill, h, icon } from "../dom.js";
import { NEW } from "../entries.js";
import { button, card, empty, header, labelled, muted, region, select, tag } from "../parts.js";
import { remember } from "../router.js";

const ABOUT = "Talk to a gateway as an application would. Its tools really run.";
const EXAMPLE = `[{"type": "function",
  "function": {
    "name": "show_on_map",
    "parameters": {
      "type": "object",
      "properties": {"city":
        {"type": "string"}}}}}]`;

export async function playgroundPage(_, query) {
  const gateways = (await list("gateways")).filter(
    (each) => each.model && each.status.state !== "inactive",
  );
  if (!gateways.length) {
    const link = h("a.button.primary", { href: `#/gateways/${NEW}` }, "Create gateway");
    const text = "The playground needs a gateway that has a `model`.";
    return [
      header("Playground", ABOUT),
      card(null, empty("playground", "Nothing to talk to yet", text, link)),
    ];
  }
  const transcript = h(".transcript", { role: "log", "aria-label": "Conversation", tabIndex: 0 });
  const setup = setupPanel(gateways, query.get("gateway"), restart);
  let conversation;

  function restart() {
    conversation?.stop();
    const text = "Server-side calls show as they run. Client-side calls wait for your answer.";
    const lines = h(".lines", empty("playground", "Ask for something that needs a tool", text));
    conversation = new Conversation(lines, setup.request);
    fill(transcript, lines);
  }

  restart();
  // Leaving the page ends the turn, as a client that hangs up would.
  addEventListener("hashchange", () => conversation.stop(), { once: true });
  const talk = h(
    "section.card.talk",
    transcript,
    composer(() => conversation),
  );
  const fresh = button([icon("plus"), "New conversation"], restart);
  return [header("Playground", ABOUT, fresh), h(".split.narrow", talk, setup.element)];
}

function composer(current) {
  const onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  const placeholder = "Write a message. Enter sends it.";
  const input = h("textarea", {
    rows: 1,
    placeholder,
    onkeydown,
    "aria-label": "Message",
    "data-focus": "",
  });
  const send = h("button.button.primary", "Send");
  const stop = Object.assign(
    button("Stop", () => current().stop()),
    { hidden: true },
  );
  async function onsubmit(event) {
    event.preventDefault();
    const text = input.value.trim();
    if (!text || send.hidden) return;
    input.value = "";
    [send.hidden, stop.hidden] = [true, false];
    await current().say(text);
    [send.hidden, stop.hidden] = [false, true];
    input.focus();
  }
  const form = h("form.composer", { onsubmit }, input, send, stop);
  return form;
}

function setupPanel(gateways, wanted, onchange) {
  const find = (name) => gateways.find((each) => each.name === name);
  let gateway = find(wanted) ?? gateways[0];
  const [model, user] = [h("input"), h("input", { placeholder: "Optional", onchange })];
  const modelField = labelled("Model", model, "This gateway takes any model of its provider.");
  const tools = h("textarea.code", { rows: 4, spellcheck: false, placeholder: "[]" });
  const example = button("Use an example", () => (tools.value = EXAMPLE), ".quiet");
  const offered = region(async () => {
    modelField.hidden = !gateway.model.endsWith("/*");
    const { status } = await admin("GET", entryPath("gateways", gateway.name));
    const names = status.tools.map((tool) => tag(tool.name, tool.runs));
    return h(".chips", names.length ? names : muted("None. Give the gateway a source."));
  });
  const choice = select(
    Object.fromEntries(gateways.map(({ name }) => [name, name])),
    gateway.name,
    (name) => {
      gateway = find(name);
      remember({ gateway: name });
      offered.reload();
      onchange();
    },
  );

  function request() {
    const name = modelField.hidden ? gateway.name : `${gateway.name}/${model.value.trim()}`;
    try {
      return {
        model: name,
        user: user.value || undefined,
        tools: JSON.parse(tools.value.trim() || "[]"),
      };
    } catch (error) {
      throw new Error(`The client-side tools are not valid JSON. ${error.message}`);
    }
  }

  const body = h(
    ".body",
    labelled("Gateway", choice),
    modelField,
    h(".field", h("h2", "Its tools"), offered),
    h(".field", labelled("Client-side tools", tools), example),
    labelled("User", user),
  );
  return { element: card(null, body), request };
}
