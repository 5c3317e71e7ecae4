"""OpenTelemetry spans by the GenAI conventions. They hold no message, argument or result."""

from contextlib import ExitStack
from hashlib import sha256

from opentelemetry.context import Context, attach, detach
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, get_current_span, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from connectors.source import Caller, trace_context
from proxy.core.observer import CallReport, Observer, Report, StepReport, TurnReport
from proxy.observe.outcomes import error_type
from proxy.observe.tokens import tokens_of

# Trace context alone: a client's `baggage` is one of the headers that no source gets.
_W3C = TraceContextTextMapPropagator()
_LONGEST_NAME = 128


class Spans(Observer):
    """A turn's span is the parent of its steps' and calls'."""

    def __init__(self) -> None:
        named = Resource({"service.name": "toolweave"}).merge(OTELResourceDetector().detect())
        # Not made the global provider: the MCP SDK's spans quote exceptions, and so URLs.
        self._provider = TracerProvider(resource=Resource.create(named.attributes))
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("toolweave")
        # By the identity of their caller and report. Turns and steps are generators, which may
        # be resumed in another task, so they cannot keep their spans in the task's context.
        self._turns: dict[int, Span] = {}
        self._open: dict[int, Span] = {}
        self._undo: dict[int, ExitStack] = {}

    def started(self, report: Report) -> None:
        turn = self._turns.get(id(report.caller))
        if turn is not None and not turn.is_recording():
            span = turn  # Nothing under a turn that was not sampled is worth a span.
        else:
            parent = _from_client(report.caller) if turn is None else set_span_in_context(turn)
            name, kind, attributes = _described(report)
            span = self._open[id(report)] = self._tracer.start_span(name, parent, kind, attributes)
        if type(report) is TurnReport:
            self._turns[id(report.caller)] = span
        elif type(report) is CallReport:
            self._undo[id(report)] = _passed_to_sources(span)

    def ended(self, report: Report) -> None:
        if type(report) is TurnReport:
            del self._turns[id(report.caller)]
        elif type(report) is CallReport:
            self._undo.pop(id(report)).close()
        span = self._open.pop(id(report), None)
        if span is None or not span.is_recording():
            return
        if error := error_type(report):
            span.set_attribute("error.type", error[:_LONGEST_NAME])
            span.set_status(StatusCode.ERROR)
        if not isinstance(report, CallReport):
            if not error:
                span.set_attribute("gen_ai.response.finish_reasons", [report.outcome])
            if report.usage:
                prompt, completion = tokens_of(report.usage)
                span.set_attribute("gen_ai.usage.input_tokens", prompt)
                span.set_attribute("gen_ai.usage.output_tokens", completion)
        span.end()

    def close(self) -> None:
        """Blocks while the last spans are sent."""
        self._provider.shutdown()


def _from_client(caller: Caller) -> Context | None:
    """None is the current context, where the MCP SDK puts the one in a request's `_meta`."""
    if get_current_span().get_span_context().is_valid:
        return None
    return _W3C.extract(caller.headers)


def _passed_to_sources(span: Span) -> ExitStack:
    context, headers = set_span_in_context(span, Context()), dict[str, str]()
    _W3C.inject(headers, context)
    undo = ExitStack()
    undo.callback(trace_context.reset, trace_context.set(headers))
    undo.callback(detach, attach(context))  # Where the MCP SDK looks.
    return undo


def _described(report: Report) -> tuple[str, SpanKind, dict[str, str]]:
    caller = report.caller
    if type(report) is StepReport:
        operation, kind, target = "chat", SpanKind.CLIENT, report.model[:_LONGEST_NAME]
        own = {"gen_ai.provider.name": report.provider, "gen_ai.request.model": target}
    elif type(report) is CallReport:
        operation, kind, target = "execute_tool", SpanKind.INTERNAL, report.tool[:_LONGEST_NAME]
        own = {
            "gen_ai.tool.name": target,
            "gen_ai.tool.call.id": report.call_id[:_LONGEST_NAME],
            "toolweave.source": report.source,
            "toolweave.gateway": caller.gateway,
        }
    else:
        operation, kind, target = "invoke_agent", SpanKind.SERVER, caller.gateway
        # The token opens a conversation's stored turns, so spans get only its digest.
        conversation = sha256((caller.conversation or "").encode()).hexdigest()[:32]
        own = {
            "gen_ai.agent.name": target,
            "gen_ai.conversation.id": conversation,
            "toolweave.key": caller.key,
            "toolweave.api": caller.face,
        }
    return f"{operation} {target}", kind, {"gen_ai.operation.name": operation, **own}
