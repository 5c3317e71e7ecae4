"""OpenTelemetry spans by the GenAI conventions. They hold no message, argument or result."""

import time
from contextvars import Token
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from random import getrandbits
from typing import Any

from opentelemetry.context import Context
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import get_current_span
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from connectors.source import trace_context
from proxy.core.observer import CallReport, Observer, Report, StepReport, TurnReport
from proxy.observe.otlp import Otlp, attribute
from proxy.observe.outcomes import error_type
from proxy.observe.tokens import tokens_of

# Trace context alone: a client's `baggage` is one of the headers that no source gets.
_W3C = TraceContextTextMapPropagator()
_FAILED = Status(code=Status.STATUS_CODE_ERROR)
_LONGEST_NAME = 128


@dataclass(slots=True)
class _Open:
    trace: bytes
    state: str
    is_sampled: bool
    parent: bytes
    id: bytes
    start: int
    undo: Token[Any] | None = None

    def headers(self) -> dict[str, str]:
        headers = {"traceparent": f"00-{self.trace.hex()}-{self.id.hex()}-0{self.is_sampled:d}"}
        return headers | {"tracestate": self.state} if self.state else headers


class Spans(Observer):
    """A turn's span is the parent of its steps' and calls'."""

    def __init__(self, otlp: Otlp) -> None:
        self._otlp = otlp
        self._sampler = TracerProvider(shutdown_on_exit=False).sampler  # By OTEL_TRACES_SAMPLER.
        # Turns and steps are generators, which may be resumed in another task, so they cannot
        # keep their spans in the task's context.
        self._turns_by_caller: dict[int, _Open] = {}
        self._by_report: dict[int, _Open] = {}

    def started(self, report: Report) -> None:
        turn = self._turns_by_caller.get(id(report.caller))
        place = (turn.trace, turn.state, turn.is_sampled, turn.id) if turn else self._root(report)
        span = _Open(*place, getrandbits(64).to_bytes(8), time.time_ns())
        self._by_report[id(report)] = span
        if type(report) is TurnReport:
            self._turns_by_caller[id(report.caller)] = span
        elif type(report) is CallReport:
            span.undo = trace_context.set(span.headers())

    def ended(self, report: Report) -> None:
        span = self._by_report.pop(id(report))
        if type(report) is TurnReport:
            del self._turns_by_caller[id(report.caller)]
        elif span.undo:
            trace_context.reset(span.undo)
        if span.is_sampled:
            self._otlp.add(partial(_fields, report, span, time.time_ns()))

    def _root(self, report: Report) -> tuple[bytes, str, bool, bytes]:
        """Continue the client's trace, or begin one."""
        headers = report.caller.headers
        context = _W3C.extract(headers) if "traceparent" in headers else Context()
        client = get_current_span(context).get_span_context()
        trace = client.trace_id or getrandbits(128)
        decision = self._sampler.should_sample(context, trace, "").decision
        is_sampled = decision is Decision.RECORD_AND_SAMPLE
        parent = client.span_id.to_bytes(8) if client.is_valid else b""
        return trace.to_bytes(16), client.trace_state.to_header(), is_sampled, parent


def _fields(report: Report, span: _Open, end: int) -> dict[str, Any]:
    name, kind, attributes = _described(report)
    if error := error_type(report):
        attributes.append(attribute("error.type", error[:_LONGEST_NAME]))
    if not isinstance(report, CallReport):
        if not error:
            attributes.append(attribute("gen_ai.response.finish_reasons", (report.outcome,)))
        if report.usage:
            prompt, completion = tokens_of(report.usage)
            attributes.append(attribute("gen_ai.usage.input_tokens", prompt))
            attributes.append(attribute("gen_ai.usage.output_tokens", completion))
    return {
        "trace_id": span.trace,
        "trace_state": span.state,
        "parent_span_id": span.parent,
        "span_id": span.id,
        "name": name,
        "kind": kind,
        "start_time_unix_nano": span.start,
        "end_time_unix_nano": end,
        "attributes": attributes,
        "status": _FAILED if error else None,
    }


def _described(report: Report) -> tuple[str, int, list[bytes]]:
    caller = report.caller
    if type(report) is StepReport:
        operation, kind, target = "chat", Span.SPAN_KIND_CLIENT, report.model[:_LONGEST_NAME]
        own = [
            attribute("gen_ai.provider.name", report.provider),
            attribute("gen_ai.request.model", target),
        ]
    elif type(report) is CallReport:
        operation, kind = "execute_tool", Span.SPAN_KIND_INTERNAL
        target = report.tool[:_LONGEST_NAME]
        own = [
            attribute("gen_ai.tool.name", target),
            attribute("gen_ai.tool.call.id", report.call_id[:_LONGEST_NAME]),
            attribute("toolweave.source", report.source),
            attribute("toolweave.gateway", caller.gateway),
        ]
    else:
        operation, kind, target = "invoke_agent", Span.SPAN_KIND_SERVER, caller.gateway
        # The token opens a conversation's stored turns, so spans get only its digest.
        conversation = sha256((caller.conversation or "").encode()).hexdigest()[:32]
        own = [
            attribute("gen_ai.agent.name", target),
            attribute("gen_ai.conversation.id", conversation),
            attribute("toolweave.key", caller.key),
            attribute("toolweave.api", caller.face),
        ]
    return f"{operation} {target}", kind, [attribute("gen_ai.operation.name", operation), *own]
