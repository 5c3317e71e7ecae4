"""Decides which built-ins a turn gets: the gateway's, and those that its request adds."""

from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

from connectors.http import Http
from connectors.json import Json, encode
from connectors.source import Caller
from connectors.tools.builtins.settings import FLAGS, BuiltinFields, BuiltinOptions
from connectors.toolset import Tool, Toolset
from proxy.config.errors import ConfigError
from proxy.config.loading import validate
from proxy.config.schema import Config, GatewaySettings
from proxy.core.errors import invalid
from proxy.core.hosting import HostedTurn
from proxy.core.namespace import collision, describe
from proxy.core.storage import Record, Records, Scope


class Builtins:
    def __init__(
        self, config: Config, gateway: GatewaySettings, http: Http, records: Records
    ) -> None:
        self._gateway, self._http, self._records = gateway, http, records
        self._web_search = gateway.web_search or config.web_search
        self._tools = lru_cache(128)(self._build)
        self._options = BuiltinOptions()

    def names(self) -> dict[str, str]:
        return {
            tool.name: f"the built-in `{flag}`"
            for flag in self._gateway.builtin_tools
            for tool in self._tools_of(flag, self._options, self._gateway.time_zone)
        }

    def for_turn(self, inner: Toolset, turn: HostedTurn) -> list[Tool]:
        flags, options, zone = self._gateway.builtin_tools, self._options, self._gateway.time_zone
        if "builtin_tools" in turn.fields or "time_zone" in turn.fields:
            asked = _read(turn.fields)
            self._check_allowed(asked.builtin_tools.tools)
            flags, options = [*flags, *asked.builtin_tools.tools], asked.builtin_tools.options
            zone = options.time_zone or asked.time_zone or zone
        tools = []
        for flag in FLAGS:
            if flag in flags and (flag != "Remember" or turn.caller.user):
                for tool in filter(turn.offers, self._tools_of(flag, options, zone)):
                    _check_name_is_free(tool.name, flag, inner)
                    tools.append(tool)
        return tools

    def _check_allowed(self, flags: list[str]) -> None:
        allowed = [*self._gateway.allow_builtin_tools, *self._gateway.builtin_tools]
        if refused := [flag for flag in flags if flag not in allowed]:
            fix = "Remove it, or add it to the gateway's `allow_builtin_tools`."
            message = f"This gateway does not allow the built-in `{refused[0]}`. {fix}"
            raise invalid("builtin_tools", message, "builtin_tool_not_allowed")

    def _tools_of(self, flag: str, options: BuiltinOptions, zone: str) -> tuple[Tool, ...]:
        """Only the option that a built-in reads makes a new one, since some keep children."""
        option = {"DateTime": zone, "WebSearch": options.web_search_max_results}.get(flag, "")
        return self._tools(flag, option)

    def _build(self, flag: str, option: str | int) -> tuple[Tool, ...]:
        match flag:
            case "DateTime":
                from connectors.tools.builtins.clock import clock_tool

                return (clock_tool(str(option)),)
            case "Code":
                from connectors.tools.builtins.code import code_tool

                return (code_tool(),)
            case "Remember":
                from connectors.tools.builtins.notes import note_tools

                return note_tools(StoredNotes(self._records))
            case "OpenUrl":
                from connectors.tools.builtins.open_url import open_url_tool

                return (open_url_tool(self._http, self._gateway.allow_networks),)
            case _:
                from connectors.tools.builtins.web_search import web_search_tool

                assert self._web_search  # Loading has checked that.
                return (web_search_tool(self._http, self._web_search, int(option)),)


@dataclass(slots=True)
class StoredNotes:
    records: Records

    async def read(self, caller: Caller) -> dict[str, bytes]:
        prefix = _notes_prefix(caller)
        notes = await self.records.scan(prefix)
        return {name.removeprefix(prefix): note for name, note in notes.items()}

    async def write(self, caller: Caller, id: str, note: bytes) -> None:
        scope = Scope(caller.key, caller.gateway, caller.user or "")
        await self.records.put(Record(_notes_prefix(caller) + id, note, scope=scope))

    async def erase(self, caller: Caller, id: str) -> None:
        await self.records.delete(_notes_prefix(caller) + id)


def _notes_prefix(caller: Caller) -> str:
    return f"note/{sha256(encode([caller.key, caller.user])).hexdigest()}/"


def _read(fields: Json) -> BuiltinFields:
    asked = fields.get("builtin_tools")
    asked = {"tools": asked} if isinstance(asked, list) else asked  # As a gateway lists them.
    try:
        return validate(
            BuiltinFields, {"builtin_tools": asked, "time_zone": fields.get("time_zone")}
        )
    except ConfigError as error:
        place, problem = error.problems[0]
        raise invalid(place.partition(".")[0], f"`{place:.200}`: {problem.rstrip('.')}.") from None


def _check_name_is_free(name: str, flag: str, inner: Toolset) -> None:
    if rival := inner.find(name):
        first = describe(rival.source, rival.own_name, name)
        fix = "Do without the built-in, or give the source a `prefix`."
        conflict = collision(name, first, f"the built-in `{flag}`", fix)
        raise invalid("builtin_tools", conflict.message, conflict.code)
