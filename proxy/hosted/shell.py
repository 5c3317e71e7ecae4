"""Decides which of a turn's tools become commands of the shell."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from connectors.tools.shell.settings import ShellSettings
from connectors.tools.shell.toolset import Layout, Shell, ShellTools
from connectors.toolset import Catalog, Tool, Toolset
from proxy.config.schema import Limits
from proxy.core.hosting import HostedTurn
from proxy.core.names import Globs


class GatewayShell:
    def __init__(self, settings: ShellSettings, limits: Limits, skills: Mapping[str, str]) -> None:
        self._shell = Shell(settings, limits.max_calls_per_step)
        by_default = ["*"] if settings.except_tools else []
        self._moved = Globs(by_default if settings.tools is None else settings.tools)
        self._kept = Globs(settings.except_tools)
        self._skills = skills
        self._layout = lru_cache(64)(self._lay_out)

    def wrap(
        self, inner: Toolset, turn: HostedTurn, forced: tuple[str, ...], shows_skills: bool
    ) -> Toolset:
        layout = self._layout(inner.offered(), turn.needs_approval, forced, shows_skills)
        return ShellTools(
            inner, self._shell, layout if turn.offers(layout.tool) else None, turn.run
        )

    def _lay_out(
        self,
        catalog: Catalog,
        needs_approval: Callable[[Tool], bool],
        forced: tuple[str, ...],
        shows_skills: bool,
    ) -> Layout:
        def moves(tool: Tool) -> bool:
            listed = self._moved.match(tool.name) and not self._kept.match(tool.name)
            return listed and not needs_approval(tool) and tool.name not in forced

        return self._shell.lay_out(catalog, moves, self._skills if shows_skills else {})
