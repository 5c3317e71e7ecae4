"""How hosted tools join a gateway without the core knowing them by name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from connectors.json import Json
from connectors.model import Model
from connectors.source import Caller
from connectors.toolset import CallPath, Tool, Toolset


@dataclass(slots=True)
class HostedTurn:
    caller: Caller
    #: The request's fields, with the gateway's defaults.
    fields: Json
    #: How many server-side tools the provider has room for. None where no model is involved.
    room: int | None
    #: Whether the key's rights and the request's `exclude_tools` let a tool be offered.
    offers: Callable[[Tool], bool]
    needs_approval: Callable[[Tool], bool]
    run: CallPath


class Hosting(Protocol):
    """The hosted tools of one gateway."""

    @property
    def names(self) -> Mapping[str, str]:
        """The tool names that the gateway's settings take, each with its owner in words."""

    @property
    def problems(self) -> list[str]:
        """What `toolweave check` should report."""

    def wrap_toolset(self, toolset: Toolset, turn: HostedTurn) -> Toolset:
        """Raises `ProxyError` for a request that asks for what it cannot have."""

    def wrap_model(self, model: Model) -> Model: ...
