"""What the core tells audit, metrics and tracing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from connectors.json import Json
from connectors.source import Caller

Outcome = Literal["ok", "error", "invalid", "denied", "timeout", "cancelled", "input_required"]


@dataclass(slots=True)
class CallReport:
    caller: Caller
    #: Empty, for a name that nobody offered.
    source: str
    tool: str
    call_id: str
    arguments: str
    outcome: Outcome = "cancelled"
    seconds: float = 0


@dataclass(slots=True)
class StepReport:
    caller: Caller
    provider: str
    model: str
    usage: Json | None = None
    #: A finish reason, or `error` or `cancelled`.
    outcome: str = "cancelled"
    seconds: float = 0


@dataclass(slots=True)
class TurnReport:
    caller: Caller
    usage: Json | None = None
    #: A finish reason, an error code, or `cancelled`.
    outcome: str = "cancelled"
    seconds: float = 0


Report = CallReport | StepReport | TurnReport


class Observer:
    """Both hooks run in the task that does the work, and must not block or raise."""

    def started(self, report: Report) -> None:
        """The work is about to begin."""

    def ended(self, report: Report) -> None:
        """The same report, filled in."""


Observers = Sequence[Observer]
