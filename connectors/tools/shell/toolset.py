"""The `shell` tool, and the toolset in which it stands for the tools that became commands."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller, SourceError
from connectors.tools.added import AddedTools, definition, hosted_tool, unbound
from connectors.tools.sandbox import Sandbox
from connectors.tools.shell.commands import RUNNER, Commands, spelling, summary
from connectors.tools.shell.settings import ShellSettings
from connectors.toolset import Call, CallPath, Catalog, Tool, Toolset

_MAX_SUMMARIES, _MAX_NAMES = 20, 150


@dataclass(frozen=True, slots=True)
class Layout:
    """Where the tools of one catalog go. Turns with the same catalog share it."""

    tool: Tool
    offered: Catalog
    commands: Catalog
    #: The commands that go by their own name.
    names: Sequence[str]
    #: Folders to show under `/skills`, by name.
    skills: Mapping[str, str]


class Shell:
    """One gateway's shell."""

    def __init__(self, settings: ShellSettings, max_calls: int) -> None:
        self.settings = settings
        self.max_calls = max_calls
        # A command keeps its child while it waits for tools, so it needs more than other work.
        self.sandbox = Sandbox("connectors.tools.shell.child", max_children=32)

    def lay_out(
        self, catalog: Catalog, moves: Callable[[Tool], bool], skills: Mapping[str, str]
    ) -> Layout:
        commands = Catalog(filter(moves, catalog))
        spec = definition(
            "shell",
            self._description(commands, bool(skills)),
            {"command": "The command line, or a script of several lines."},
            read_only=all(tool.read_only for tool in commands),
        )
        tool = replace(
            hosted_tool("shell", spec, unbound),
            timeout=None,
            max_result_chars=self.settings.max_output,
        )
        offered = Catalog([*(each for each in catalog if not commands.get(each.name)), tool])
        names = [each.name for each in commands if spelling(each) == each.name]
        return Layout(tool, offered, commands, [*names, RUNNER], skills)

    def _description(self, commands: Catalog, has_skills: bool) -> str:
        text = (
            "Run a command in a sandboxed bash that has the usual text tools and jq, and no "
            "network. Files in /home/workspace and /tmp last for this conversation. You see "
            f"{self.settings.max_output} characters of output at most, so filter it."
        )
        if has_skills:
            text += " Skills are under /skills."
        if not commands:
            return text
        text += (
            "\nTools are commands here, and work in pipes: `NAME --option value`. "
            f"`NAME --help` shows the options, and `{RUNNER} | grep -i WORD` finds a tool."
        )
        if len(commands) <= _MAX_SUMMARIES:
            return "\n".join([f"{text} The tools:", *map(summary, commands)])
        if len(commands) <= _MAX_NAMES:
            return f"{text} The tools: {', '.join(map(spelling, commands))}"
        clash = f"One that is named like a command of bash runs as `{RUNNER} NAME`."
        return f"{text} There are {len(commands)}. {clash}"


class ShellTools(AddedTools):
    def __init__(self, inner: Toolset, shell: Shell, layout: Layout | None, run: CallPath) -> None:
        """Without a `layout` the turn has no shell, and only hands the workspace on."""
        tools = [replace(layout.tool, run=self._execute)] if layout else []
        super().__init__(inner, tools, layout.offered if layout else inner.offered(), run)
        self._shell = shell
        self._layout = layout
        #: Packed by the child, and not read here.
        self._workspace = ""
        self._in_order = asyncio.Lock()

    async def call(self, call: Call) -> Result:
        if call.name != "shell":
            return await self.inner.call(call)
        async with self._in_order:
            return await super().call(call)

    def restore(self, state: Json) -> None:
        self.inner.restore(state)
        self._workspace = state.get("shell", "")

    def state(self) -> Json:
        return self.inner.state() | ({"shell": self._workspace} if self._workspace else {})

    async def _execute(self, arguments: Json, caller: Caller) -> Result:
        assert self._layout
        shell, layout = self._shell, self._layout
        job = {
            "command": arguments["command"],
            "workspace": self._workspace,
            "commands": layout.names,
            "skills": layout.skills,
            "max_bytes": shell.settings.max_workspace_bytes,
        }
        commands = Commands(layout.commands, self.inner, shell.max_calls)
        try:
            outcome = await shell.sandbox.run(job, shell.settings.timeout, commands.answer)
        except SourceError as stop:
            after = "Its output and changes to files are lost; tools that it called have run."
            return Result.error(f"The command did not finish: {stop} {after}")
        self._workspace = outcome.get("workspace", self._workspace)
        # Errors come first, since the end of a long output is cut.
        errors = outcome["stderr"].rstrip("\n")
        text = f"{errors}\n{outcome['stdout']}" if errors else outcome["stdout"]
        if code := outcome["code"]:
            return Result.error(f"exit code {code}\n{text}".rstrip("\n"))
        return Result.of(text)
