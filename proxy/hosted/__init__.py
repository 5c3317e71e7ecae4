"""Builds a gateway's hosted tools from its settings.

Each feature is imported when it is first used, so a gateway pays only for what it has on.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from connectors.http import Http
from connectors.model import Model, Provider
from connectors.models.definitions import tool_name
from connectors.tools.added import AddedTools
from connectors.toolset import Catalog, Tool, Toolset
from proxy.config.schema import Config, GatewaySettings
from proxy.core.hosting import HostedTurn
from proxy.core.names import Globs, accepted_name
from proxy.core.storage import Records
from proxy.hosted.builtins import Builtins

if TYPE_CHECKING:
    from connectors.tools.skills import Skills
    from proxy.hosted.search import GatewaySearch
    from proxy.hosted.shell import GatewayShell

log = logging.getLogger("toolweave.skills")


class HostedTools:
    def __init__(
        self,
        config: Config,
        gateway: GatewaySettings,
        providers: Mapping[str, Provider],
        http: Http,
        records: Records,
    ) -> None:
        self.problems: list[str] = []
        self._config, self._gateway, self._http = config, gateway, http
        self._builtins = Builtins(config, gateway, http, records)
        self._skills = self._load_skills() if gateway.skills else None
        self._shell: GatewayShell | None = None
        # Turns that are offered the same tools share one catalog, and so its JSON.
        self._extended = lru_cache(64)(lambda catalog, *tools: Catalog([*catalog, *tools]))
        self._wrap_model: Callable[[Model], Model] | None = None

        self.names = self._builtins.names()
        if self._skills:
            self.names["read_skill"] = "the gateway's `skills`"
        if gateway.tool_search:
            self.names["search_tools"] = "the gateway's `tool_search`"
        if gateway.shell:
            from proxy.hosted import shell

            folders = self._skills.folders if self._skills else {}
            self._shell = shell.GatewayShell(gateway.shell, config.limits, folders)
            self.names["shell"] = "the gateway's `shell`"
        if gateway.parameters.known_tool_handler_name == "react.v1.selfcall":
            from connectors.models.interpreter import Interpreter

            self._wrap_model = Interpreter

    def wrap_toolset(self, toolset: Toolset, turn: HostedTurn) -> Toolset:
        gateway, skills = self._gateway, self._skills
        if gateway.builtin_tools or "builtin_tools" in turn.fields:
            toolset = self._add(toolset, turn, self._builtins.for_turn(toolset, turn))
        if skills and not turn.offers(skills.tool):
            skills = None
        if self._shell:
            # `/skills` must not be a way around a rule on `read_skill`.
            shows_skills = skills is not None and not turn.needs_approval(skills.tool)
            toolset = self._shell.wrap(toolset, turn, _forced(turn), shows_skills)
        if skills:
            toolset = self._add(toolset, turn, [skills.tool], [skills.instructions])
        if turn.room is None:
            return toolset
        if gateway.tool_search or len(toolset.offered()) > max(turn.room, 0):
            return self._search.wrap(toolset, turn, turn.room, _forced(turn))
        return toolset

    def wrap_model(self, model: Model) -> Model:
        return self._wrap_model(model) if self._wrap_model else model

    def _add(
        self, inner: Toolset, turn: HostedTurn, tools: Sequence[Tool], notes: Sequence[str] = ()
    ) -> Toolset:
        return AddedTools(inner, tools, self._extended(inner.offered(), *tools), turn.run, notes)

    @cached_property
    def _search(self) -> "GatewaySearch":
        from proxy.hosted.search import GatewaySearch

        return GatewaySearch(self._config, self._gateway, self._http)

    def _load_skills(self) -> "Skills | None":
        from connectors.tools.skills import Skills, load_skills

        listed, folder = Globs(self._gateway.skills), self._config.skills_dir
        found = load_skills(self._config.resolve(folder), self.problems) if folder else ()
        skills = [skill for skill in found if listed.match(skill.name)]
        for problem in self.problems:
            log.warning("%s", problem)
        return Skills(skills) if skills else None


def _forced(turn: HostedTurn) -> tuple[str, ...]:
    """The tools that `tool_choice` names, which the provider must be sent."""
    match turn.fields.get("tool_choice"):
        case {"allowed_tools": {"tools": list(tools)}}:
            pass
        case choice:
            tools = [choice]
    return tuple(accepted_name(name) for name in map(tool_name, tools) if name)
