"""Builds a gateway's hosted tools from its settings."""

from collections.abc import Mapping

from connectors.http import Http
from connectors.model import Model, Provider
from connectors.toolset import Toolset
from proxy.config.schema import Config, GatewaySettings
from proxy.core.hosting import HostedTurn
from proxy.core.storage import Records


class HostedTools:
    def __init__(
        self,
        config: Config,
        gateway: GatewaySettings,
        providers: Mapping[str, Provider],
        http: Http,
        records: Records,
    ) -> None:
        self.names: dict[str, str] = {}
        self.problems: list[str] = []

    def wrap_toolset(self, toolset: Toolset, turn: HostedTurn) -> Toolset:
        return toolset

    def wrap_model(self, model: Model) -> Model:
        return model
