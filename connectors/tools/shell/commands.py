"""Server-side tools as the commands of one shell command line."""

from collections.abc import Sequence
from functools import cache

from bashkit import Bash

from connectors.json import Json, dumps
from connectors.models.ids import new_call_id
from connectors.source import InputRequired
from connectors.tools.shell import options
from connectors.toolset import Call, Catalog, Tool, Toolset

#: Lists the tools, and runs one whose own name bash has taken.
RUNNER = "tool"


@cache
def _taken_names() -> frozenset[str]:
    return frozenset(Bash().execute_sync("compgen -c; compgen -k").stdout.split()) | {RUNNER}


def spelling(tool: Tool) -> str:
    """What to type to run it."""
    is_free = tool.name not in _taken_names() and not tool.name.startswith("-")
    return tool.name if is_free else f"{RUNNER} {tool.name}"


def summary(tool: Tool) -> str:
    first_line = tool.description.strip().partition("\n")[0]
    return f"{spelling(tool)}: {first_line:.120}".removesuffix(": ")


class Commands:
    def __init__(self, tools: Catalog, toolset: Toolset, max_calls: int) -> None:
        self._tools = tools
        self._toolset = toolset
        self._max_calls = max_calls
        self._calls = 0

    async def answer(self, question: Json) -> Json:
        name, *argv = question["argv"]
        if name == RUNNER:
            if argv in ([], ["--help"], ["-h"]):
                return {"stdout": "".join(f"{summary(tool)}\n" for tool in self._tools)}
            name, *argv = argv
        if (tool := self._tools.get(name)) is None:
            return _failure(f"{RUNNER}: there is no `{name:.100}`. `{RUNNER}` lists them.", 127)
        if options.asks_for_help(tool, argv):
            return {"stdout": options.help_text(tool, spelling(tool))}
        return await self._call(tool, argv, question["stdin"])

    async def _call(self, tool: Tool, argv: Sequence[str], stdin: str | None) -> Json:
        try:
            arguments = options.parse(tool, argv, stdin)
        except options.UsageError as error:
            return _failure(f"{tool.name}: {error}. See `{spelling(tool)} --help`.", 2)
        self._calls += 1
        if self._calls > self._max_calls:
            return _failure(f"{tool.name}: not run; a command may make {self._max_calls} calls.")
        try:
            result = await self._toolset.call(Call(new_call_id(), tool.name, dumps(arguments)))
        except InputRequired:
            # Answering means sending the command again, which would repeat all that it has done.
            return _failure(
                f"{tool.name}: it asks the user for input, which the shell cannot give."
            )
        text = result.text
        if result.is_error:
            return _failure(f"{tool.name}: {text or 'it failed and gave no reason.'}")
        return {"stdout": text if text.endswith("\n") or not text else f"{text}\n"}


def _failure(message: str, code: int = 1) -> Json:
    return {"stderr": f"{message}\n", "exit_code": code}
