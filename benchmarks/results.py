"""What a run finds. It is saved as JSON, and every table and chart is drawn from that."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

import msgspec


@dataclass(frozen=True)
class Sample:
    requests: int
    cpu_ms: float
    p50_ms: float
    p99_ms: float
    memory_mib: float


@dataclass
class Timing:
    contender: str
    workload: str
    samples: list[Sample] = field(default_factory=list)
    failure: str | None = None

    def values(self, figure: str = "cpu_ms") -> list[float]:
        return [getattr(sample, figure) for sample in self.samples]

    def median(self, figure: str = "cpu_ms") -> float:
        return statistics.median(self.values(figure))


@dataclass(frozen=True)
class Check:
    what: str
    wanted: str
    found: str
    passed: bool


@dataclass
class Results:
    #: The date, the machine and the settings, in words.
    conditions: str
    timings: list[Timing] = field(default_factory=list)
    #: By suite.
    checks: dict[str, list[Check]] = field(default_factory=dict)

    def timing(self, contender: str, workload: str) -> Timing | None:
        """None if it was not run, or gave a wrong answer."""
        for timing in self.timings:
            if (timing.contender, timing.workload) == (contender, workload) and not timing.failure:
                return timing
        return None

    @property
    def is_sound(self) -> bool:
        """Every answer was right and every invariant held. Speed is reported, never judged."""
        invariants = [
            c for suite, found in self.checks.items() if suite != "capacity" for c in found
        ]
        return all(c.passed for c in invariants) and not any(t.failure for t in self.timings)

    def save(self, path: Path) -> None:
        path.write_bytes(msgspec.json.encode(self) + b"\n")

    @staticmethod
    def load(path: Path) -> "Results":
        return msgspec.json.decode(path.read_bytes(), type=Results)
