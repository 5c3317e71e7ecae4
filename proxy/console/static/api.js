// Talks to the proxy. The admin key stays in this tab's session storage.

export const ROOT = new URL("../", import.meta.url);

export class ApiError extends Error {
  constructor(status, body) {
    super(body?.error?.message ?? `The proxy answered with HTTP ${status}.`);
    Object.assign(this, { status, code: body?.error?.code, param: body?.error?.param });
    this.preview = body?.preview;
  }
}

export const session = {
  get key() {
    return sessionStorage.getItem("toolweave.key");
  },
  set key(value) {
    if (value) sessionStorage.setItem("toolweave.key", value);
    else sessionStorage.removeItem("toolweave.key");
  },
};

async function send(method, path, { query = {}, body, headers, signal, key = session.key } = {}) {
  const url = new URL(path, ROOT);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json", ...headers };
  const reply = await fetch(url, { method, headers, signal, body: JSON.stringify(body) }).catch(
    (error) => {
      if (signal?.aborted) throw error;
      throw new Error("Toolweave did not answer. Check that it is running, and try again.");
    },
  );
  if (reply.ok) return reply;
  if (reply.status === 401 && key === session.key) dispatchEvent(new Event("revoked"));
  throw new ApiError(reply.status, await reply.json().catch(() => null));
}

export const admin = async (method, path, options) =>
  (await send(method, `admin/v1/${path}`, options)).json();

export const list = async (path, options) => (await admin("GET", path, options)).data;

export const entryPath = (kind, name) => `${kind}/${encodeURIComponent(name)}`;

/** Yields each chunk of a streamed chat reply. */
export async function* chat(request, signal) {
  const body = { ...request, stream: true, servertool_results: true };
  const reply = await send("POST", "v1/chat/completions", { body, signal });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const events = (rest + piece.value).split("\n\n");
    rest = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const chunk = JSON.parse(event.slice("data: ".length));
      if (chunk.error) throw new ApiError(reply.status, chunk);
      yield chunk;
    }
  }
  throw new Error("The reply broke off before its end.");
}
