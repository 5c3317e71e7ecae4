"""Prometheus metrics, named after the GenAI conventions."""

import asyncio
import os
from collections.abc import Callable
from functools import cache, partial

from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from proxy.core.observer import CallReport, Observer, Report, StepReport
from proxy.observe.outcomes import error_type
from proxy.observe.tokens import tokens_of
from proxy.observe.workers import FOLDER_VARIABLE

OTHER = "_OTHER"

_SECONDS = [0.01 * 2**power for power in range(14)]
_TOKENS = [4**power for power in range(14)]
_LONGEST_LABEL = 128


class _Labels:
    """The first so many values of a label that outsiders choose. The rest count as one."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._seen: set[str] = set()

    def of(self, value: str, *, is_real: bool = True) -> str:
        if value not in self._seen:
            if not is_real or len(self._seen) >= self._most or len(value) > _LONGEST_LABEL:
                return OTHER
            self._seen.add(value)
        return value


class Metrics(Observer):
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        own: CollectorRegistry | None = registry
        if FOLDER_VARIABLE in os.environ:
            own = None
            MultiProcessCollector(registry)  # type: ignore[no-untyped-call]

        def histogram(
            name: str, operation: str, about: str, *own_labels: str
        ) -> Callable[..., Histogram]:
            labels = ("gen_ai_operation_name", "gateway", *own_labels)
            buckets = _SECONDS if name.endswith("seconds") else _TOKENS
            metric = Histogram(name, about, labels, registry=own, buckets=buckets)
            return cache(partial(metric.labels, operation))

        model = ("gen_ai_provider_name", "gen_ai_request_model")
        self._turns = histogram(
            "gen_ai_server_request_duration_seconds", "invoke_agent", "Turns.", "api", "error_type"
        )
        self._steps = histogram(
            "gen_ai_client_operation_duration_seconds", "chat", "Model calls.", *model, "error_type"
        )
        self._tokens = histogram(
            "gen_ai_client_token_usage", "chat", "Tokens per step.", *model, "gen_ai_token_type"
        )
        self._calls = histogram(
            "gen_ai_execute_tool_duration_seconds",
            "execute_tool",
            "Server-side tool calls.",
            *("source", "gen_ai_tool_name", "error_type"),
        )
        self._tools, self._models, self._errors = _Labels(2000), _Labels(200), _Labels(50)

    def ended(self, report: Report) -> None:
        gateway, error = report.caller.gateway, error_type(report)
        if type(report) is StepReport:
            # A client can ask for any name, but only a real model answers.
            model = self._models.of(report.model, is_real=not error)
            self._steps(gateway, report.provider, model, error).observe(report.seconds)
            if report.usage:
                prompt, completion = tokens_of(report.usage)
                self._tokens(gateway, report.provider, model, "input").observe(prompt)
                self._tokens(gateway, report.provider, model, "output").observe(completion)
        elif type(report) is CallReport:
            tool = self._tools.of(report.tool) if report.source else OTHER
            self._calls(gateway, report.source, tool, error).observe(report.seconds)
        else:
            # A provider's own error code passes through.
            error = error and self._errors.of(error)
            self._turns(gateway, report.caller.face, error).observe(report.seconds)

    async def render(self) -> tuple[bytes, str]:
        """The body of `GET /metrics`, and its content type."""
        return await asyncio.to_thread(generate_latest, self._registry), CONTENT_TYPE_PLAIN_0_0_4
