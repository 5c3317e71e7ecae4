"""Runs one piece of JavaScript in a new QuickJS, inside a sandbox child."""

import quickjs  # type: ignore[import-untyped]

from connectors.json import Json, decode, dumps
from connectors.tools.sandbox_child import serve

MAX_MEMORY_BYTES = 64 * 1024 * 1024

# Starts the code, and gives a function that reports on it once its promises have settled.
_HARNESS = r"""
(code, isScript) => {
  const MAX_CHARS = 1e6, lines = [], stringify = JSON.stringify;
  let chars = 0, failure = "It waits for a promise that never settles.";
  const plain = (_, value) =>
    typeof value === "bigint" || (typeof value === "number" && !isFinite(value)) ? String(value)
    : value instanceof Map ? Object.fromEntries(value)
    : value instanceof Set ? [...value]
    : value;
  const show = (value) => {
    if (value instanceof Error || value instanceof RegExp) return String(value);
    try {
      return typeof value === "object" ? stringify(value, plain) : String(value);
    } catch {
      return String(value);
    }
  };
  const log = (...values) => {
    if (chars > MAX_CHARS) return;
    const line = values.map(show).join(" ");
    chars += line.length + 1;
    lines.push(chars > MAX_CHARS ? line.slice(0, MAX_CHARS) + "\n[the rest is left out]" : line);
  };
  globalThis.console = { log, info: log, warn: log, error: log, debug: log, table: log };
  const compile = (kind, body) => { try { return new kind(body); } catch {} };
  const start = async () => {
    if (isScript) return (0, eval)(code);
    // Only a function's body can use `await` and `return`, and it has no last value of its own.
    const [, head, last] = code.replace(/[;\s]{1,99}$/, "").match(/^([^]*;|)([^;]*)$/);
    const Async = start.constructor;
    return (compile(Async, `${head} return (${last}\n)`) ?? new Async(code))();
  };
  start()
    .then((value) => { if (value !== undefined) log(value); failure = null; })
    .catch((error) => { failure = error === null ? "out of memory" : show(error).slice(0, 2000); });
  return () => stringify({ failure, output: lines.join("\n") });
}
"""


def run(job: Json) -> Json:
    code, context = job["code"], quickjs.Context()
    context.set_memory_limit(MAX_MEMORY_BYTES)
    context.set_max_stack_size(1024 * 1024)
    try:
        report = context.eval(f"({_HARNESS})({dumps(code)}, {dumps(_is_script(context, code))})")
        while context.execute_pending_job():
            pass
        outcome = decode(report())
    except quickjs.JSException as error:
        first_line = str(error).partition("\n")[0]
        outcome = {"failure": "out of memory" if first_line == "null" else first_line, "output": ""}
    failure, output = outcome["failure"], outcome["output"]
    if failure is None:
        return {"failed": False, "text": output}
    return {
        "failed": True,
        "text": f"{failure}\nLogged before that:\n{output}" if output else failure,
    }


def _is_script(context: quickjs.Context, code: str) -> bool:
    try:
        context.compile(code)
    except (quickjs.JSException, ValueError):
        return False
    return True


if __name__ == "__main__":
    serve(run)
