"""Opens the observers of one process."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass

from proxy.config.errors import ConfigError
from proxy.core.observer import Observers
from proxy.observe.audit import Auditor
from proxy.observe.metrics import Metrics
from proxy.observe.settings import AuditSettings
from proxy.store import Store


@dataclass(frozen=True, slots=True)
class Observing:
    observers: Observers
    auditor: Auditor
    metrics: Metrics


@asynccontextmanager
async def open_observers(store: Store, audit: AuditSettings) -> AsyncIterator[Observing]:
    auditor, metrics = Auditor(store.audit, audit), Metrics()
    if not _wants_spans():
        yield Observing((auditor, metrics), auditor, metrics)
        return
    try:
        from proxy.observe.otlp import Otlp
        from proxy.observe.spans import Spans
    except ImportError:
        fix = "pip install 'toolweave[tracing]', or set OTEL_TRACES_EXPORTER=none"
        raise ConfigError([("", f"the OTEL_* variables ask for spans; {fix}")]) from None
    async with aclosing(Otlp()) as otlp:
        yield Observing((auditor, metrics, Spans(otlp)), auditor, metrics)


def _wants_spans() -> bool:
    def setting(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    exporter = setting("TRACES_EXPORTER")
    endpoint = setting("EXPORTER_OTLP_TRACES_ENDPOINT") or setting("EXPORTER_OTLP_ENDPOINT")
    if setting("SDK_DISABLED") == "true" or exporter == "none" or not (exporter or endpoint):
        return False
    if exporter not in ("", "otlp"):
        raise ConfigError([("OTEL_TRACES_EXPORTER", "expected `otlp` or `none`")])
    protocol = setting("EXPORTER_OTLP_TRACES_PROTOCOL") or setting("EXPORTER_OTLP_PROTOCOL")
    if protocol not in ("", "http/protobuf"):
        fix = "set it to `http/protobuf`, and use the collector's HTTP port (4318)"
        raise ConfigError([("OTEL_EXPORTER_OTLP_PROTOCOL", f"spans are sent over HTTP; {fix}")])
    return True
