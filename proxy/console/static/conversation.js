// One conversation in the playground. The page plays the client, so the admin answers its calls.

import { chat } from "./api.js";
import { fill, h } from "./dom.js";
import { count, sum } from "./format.js";
import { button, muted, note, tag } from "./parts.js";

export class Conversation {
  #messages = [];
  #token;
  #abort;
  /** The usage of each step since the last message. */
  #steps;

  /** `request()` gives the fields to send, or throws. */
  constructor(element, request) {
    Object.assign(this, { element, request });
  }

  /** Resolves once the model has answered or failed, however many client-side calls that takes. */
  async say(text) {
    this.#abort = new AbortController();
    this.#steps = [];
    this.#messages.push({ role: "user", content: text });
    this.#show(h(".said.user", text));
    try {
      for (let calls; (calls = await this.#turn()).length;) {
        this.#messages.push(...(await this.#results(calls)));
      }
    } catch (error) {
      const isStopped = this.#abort.signal.aborted;
      this.#show(isStopped ? h("p.totals-line", "Stopped.") : note("bad", error.message));
    }
    for (const mark of this.element.querySelectorAll(".state.running"))
      mark.replaceWith(muted("cut short"));
  }

  stop() {
    this.#abort?.abort();
  }

  async #turn() {
    const request = {
      ...this.request(),
      messages: this.#messages,
      conversation_token: this.#token,
    };
    const [message, calls, running] = [{ role: "assistant", content: "" }, [], new Map()];
    let bubble, last;
    for await (last of chat(request, this.#abort.signal)) {
      this.#token ??= last.conversation_token;
      const { id, content, tool_calls = [] } = last.choices[0]?.delta ?? {};
      message.id ??= id;
      if (content) {
        message.content += content;
        if (bubble) bubble.append(content);
        else if (content.trim()) bubble = this.#show(h(".said.model", content.trimStart()));
      }
      for (const { index, ...piece } of tool_calls) {
        if (calls[index]) calls[index].function.arguments += piece.function.arguments;
        else calls[index] = piece;
      }
      if (last.servertool) {
        bubble = null;
        this.#serverCall(last.servertool, running);
      }
    }
    this.#messages.push(calls.length ? { ...message, tool_calls: calls } : message);
    this.#steps.push(...last.step_usage);
    if (!calls.length) {
      const tokens = sum(this.#steps, (usage) => usage?.total_tokens);
      const cut = last.choices[0]?.finish_reason === "length" && "cut off at a limit";
      const facts = [count(this.#steps.length, "step"), tokens && count(tokens, "token"), cut];
      this.#show(h("p.totals-line", facts.filter(Boolean).join(" · ")));
    }
    return calls;
  }

  #serverCall({ id, name, source, contents, state, result }, running) {
    if (state === "Created") {
      const view = callView("server", name, contents, source, "running");
      running.set(id, view);
      return this.#show(view.element);
    }
    running.get(id).settle(state === "Completed" ? "good" : "bad", state.toLowerCase(), result);
  }

  /** Every call must have its result before the conversation goes on, even after Stop. */
  async #results(calls) {
    const results = calls.map(({ id, type, ...call }) => {
      const { name, arguments: text, input } = call[type];
      const view = callView("client", name, text ?? input, null, "waiting for you");
      return new Promise((resolve) => {
        const answer = (content) => {
          if (!form.isConnected) return;
          form.remove();
          view.settle("good", "answered", content);
          resolve({ role: "tool", tool_call_id: id, content });
        };
        const form = name === "request_approval" ? approvalForm(answer) : resultForm(name, answer);
        this.#abort.signal.addEventListener("abort", () => answer("The user cancelled this call."));
        view.element.append(form);
        this.#show(view.element);
      });
    });
    this.element.querySelector("form input, form button").focus();
    return Promise.all(results);
  }

  #show(element) {
    this.element.querySelector(".empty")?.remove();
    this.element.append(element);
    return element;
  }
}

function callView(side, name, input, source, doing) {
  const mark = h("span.state.running", doing);
  const lines = h("dl", h("dt", "in"), h("dd", input));
  const title = h(
    "header",
    tag(`${side}-side`, side),
    h("code.name", name),
    source && muted(`from ${source}`),
    mark,
  );
  const settle = (tone, label, output) => {
    fill(mark, label).className = `state ${tone}`;
    lines.append(h("dt", "out"), h("dd", { tabIndex: 0 }, output ?? ""));
  };
  return { element: h(`article.call.${side}`, { "aria-label": name }, title, lines), settle };
}

function resultForm(name, answer) {
  const input = h("input", {
    "aria-label": `Result of ${name}`,
    placeholder: "What your application would return",
  });
  const onsubmit = (event) => {
    event.preventDefault();
    answer(input.value);
  };
  return h("form", { onsubmit }, input, h("button.button", "Send result"));
}

const approvalForm = (answer) =>
  h(
    "form",
    button("Decline", () => answer("decline")),
    button("Approve", () => answer("approve"), ".primary"),
  );
