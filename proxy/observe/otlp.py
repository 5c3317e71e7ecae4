"""Sends spans to a collector, in batches."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import OTELResourceDetector, Resource

log = logging.getLogger("toolweave.spans")

_SECONDS_BETWEEN = 1
_BATCH = 2000
_MOST_WAITING = 10
#: Amid a request the CPU's caches are cold, so spans cost less when they are encoded together.
_ENCODED_TOGETHER = 250


@lru_cache(4096)
def attribute(key: str, value: str | int | tuple[str, ...]) -> bytes:
    """As a span that has only this attribute. Joining encoded messages merges them."""
    return bytes(Span(attributes=[KeyValue(key=key, value=_value(value))]).SerializeToString())


def _value(value: str | int | tuple[str, ...]) -> AnyValue:
    if isinstance(value, tuple):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=value) if isinstance(value, str) else AnyValue(int_value=value)


class Otlp:
    """Spans go straight into OTLP's messages: the SDK's own cost about as much as a tool round."""

    def __init__(self) -> None:
        # It obeys the OTEL_EXPORTER_OTLP_* variables, and retries. No public method takes bytes.
        self._client = OTLPSpanExporter()._client
        named = Resource({"service.name": "toolweave"}).merge(OTELResourceDetector().detect())
        about = Resource.create(named.attributes).attributes
        self._resource = [KeyValue(key=key, value=_value(str(about[key]))) for key in about]
        self._waiting: asyncio.Queue[bytes] = asyncio.Queue(_MOST_WAITING)
        self._ended: list[Callable[[], dict[str, Any]]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._sender = asyncio.create_task(self._keep_sending())
        self._begin_batch()

    def add(self, describe: Callable[[], dict[str, Any]]) -> None:
        """`describe` gives the fields of OTLP's `Span`, with `attributes` made by `attribute`."""
        self._ended.append(describe)
        if len(self._ended) >= _ENCODED_TOGETHER:
            self._encode()
        if len(self._spans) >= _BATCH:
            self._end_batch()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_SECONDS_BETWEEN, self._end_batch)

    async def aclose(self) -> None:
        self._end_batch()
        with suppress(TimeoutError):
            await asyncio.wait_for(self._waiting.join(), 5)
        self._sender.cancel()
        self._client.shutdown()

    def _begin_batch(self) -> None:
        self._batch = ExportTraceServiceRequest()
        ours = self._batch.resource_spans.add(resource={"attributes": self._resource})
        self._spans = ours.scope_spans.add(scope={"name": "toolweave"}).spans

    def _encode(self) -> None:
        ended, self._ended = self._ended, []
        for describe in ended:
            fields = describe()
            attributes = b"".join(fields.pop("attributes"))
            self._spans.add(**fields).MergeFromString(attributes)

    def _end_batch(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._encode()
        if self._waiting.full():
            log.warning("The collector is not keeping up: %d spans dropped.", len(self._spans))
        elif self._spans:
            self._waiting.put_nowait(self._batch.SerializeToString())
        self._begin_batch()

    async def _keep_sending(self) -> None:
        while True:
            await asyncio.to_thread(self._client.export, await self._waiting.get())
            self._waiting.task_done()
