"""Spans, as a collector receives them over OTLP."""

import asyncio

import pytest
from mcp import Client
from mcp.server.mcpserver import Context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from fakes.provider import call, failure, step
from fakes.serving import run_toolweave, wait_for
from fakes.workshop import ERAS, Workshop

TRACE, CLIENT_SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


def traced(flags="01"):
    parent = f"00-{TRACE}-{CLIENT_SPAN}-{flags}"
    return {"traceparent": parent, "tracestate": "vendor=1", "baggage": "canary=1"}


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


class Collector:
    def __init__(self):
        self.batches = []
        self.app = Starlette(routes=[Route("/v1/traces", self._take, methods=["POST"])])

    def spans_of(self, proxy):
        """Stops the proxy, which sends its last ones."""
        proxy.server.stop()
        spans = [s for batch in self.batches for scope in batch.scope_spans for s in scope.spans]
        return sorted(spans, key=lambda span: span.start_time_unix_nano)

    async def _take(self, request):
        self.headers = request.headers
        self.batches += ExportTraceServiceRequest.FromString(await request.body()).resource_spans
        return Response()


@pytest.fixture
def collector(serve, monkeypatch):
    collector = Collector()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", serve(collector.app).url)
    return collector


@pytest.fixture
def shop_headers(shop, serve):
    seen = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            seen.append({name.decode(): value.decode() for name, value in scope["headers"]})
        await shop.app(scope, receive, send)

    shop.url = serve(app).url
    return seen


def test_a_turn_continues_the_clients_trace(collector, start, provider, shop, shop_headers, stream):
    proxy = start(sources={"shop": shop.source("buy")})
    provider.will(call("buy", {"card": "canary"}), "The canary sings.")

    token = {"X-Conversation-Token": "canary"}
    proxy.chat("A canary, please.", stream=stream, user="canary", extra_headers=traced() | token)

    turn, first, tool, last = spans = collector.spans_of(proxy)
    assert [span.name for span in spans] == [
        *("invoke_agent team", "chat small", "execute_tool buy", "chat small")
    ]
    assert {span.trace_id.hex() for span in spans} == {TRACE}
    assert turn.parent_span_id.hex() == CLIENT_SPAN
    assert {span.parent_span_id for span in (first, tool, last)} == {turn.span_id}
    assert attributes(turn)["gen_ai.usage.input_tokens"] == 20
    assert attributes(first)["gen_ai.provider.name"] == "fake"
    assert attributes(tool)["gen_ai.tool.call.id"] == "call_0"
    assert attributes(collector.batches[0].resource)["service.name"] == "toolweave"
    assert shop_headers[0]["traceparent"] == f"00-{TRACE}-{tool.span_id.hex()}-01"
    assert shop_headers[0]["tracestate"] == "vendor=1"
    assert "canary" not in f"{collector.batches} {shop_headers}"


@pytest.mark.parametrize("era", ERAS)
def test_each_call_takes_its_own_span_to_an_mcp_server(collector, start, serve, provider, era):
    workshop, parents = Workshop(era), []

    @workshop.server.tool()
    def note(context: Context) -> str:
        parents.append(context.request_context.meta["traceparent"])
        return "Noted."

    proxy = start(sources={"workshop": {"url": f"{serve(workshop.app).url}/mcp"}})
    provider.will(step(call("note"), call("note")), "Done.")

    proxy.chat(extra_headers=traced())

    calls = [span for span in collector.spans_of(proxy) if span.name == "execute_tool note"]
    assert sorted(parents) == sorted(f"00-{TRACE}-{span.span_id.hex()}-01" for span in calls)
    assert len(calls) == 2


@pytest.mark.parametrize("era", ERAS)
def test_a_call_through_mcp_continues_the_trace_in_its_meta(collector, start, serve, era):
    workshop = Workshop(era)

    @workshop.server.tool()
    def note(context: Context) -> str:
        return context.request_context.meta["traceparent"]

    proxy = start(sources={"workshop": {"url": f"{serve(workshop.app).url}/mcp"}})

    async def use():
        async with Client(f"{proxy.url}/mcp/team") as client:
            return await client.call_tool("note", {}, meta=traced())

    passed_on = asyncio.run(use()).content[0].text

    (span,) = collector.spans_of(proxy)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, CLIENT_SPAN)
    assert passed_on == f"00-{TRACE}-{span.span_id.hex()}-01"


def test_the_standard_variables_apply(collector, start, provider, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "edge")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
    proxy = start()
    provider.otherwise = "Hello."

    proxy.post()
    proxy.post(headers=traced())
    wait_for(lambda: collector.batches)

    assert [span.trace_id.hex() for span in collector.spans_of(proxy)] == [TRACE] * 2
    assert attributes(collector.batches[0].resource)["service.name"] == "edge"
    assert collector.headers["x-team"] == "a b"


def test_failures_are_marked(collector, start, provider, shop):
    proxy = start(sources={"shop": shop.source("buy")})
    provider.will(call("buy", "{"), failure(400, code="too_rude"))

    proxy.post(headers={"traceparent": "nonsense"})

    spans = collector.spans_of(proxy)
    assert [attributes(span).get("error.type") for span in spans] == [
        *("too_rude", None, "invalid", "error")
    ]
    assert [span.status.code for span in spans] == [2, 0, 2, 2]
    assert spans[0].parent_span_id == b""


def test_a_trace_that_is_not_sampled_is_only_passed_on(
    collector, start, provider, shop, shop_headers
):
    proxy = start(sources={"shop": shop.source("buy")})
    provider.will(call("buy"), "Done.")

    proxy.chat(extra_headers=traced("00"))

    assert collector.spans_of(proxy) == []
    assert shop_headers[0]["traceparent"].split("-")[1::2] == [TRACE, "00"]


def test_without_tracing_no_context_reaches_a_source(start, provider, shop, shop_headers):
    provider.will(call("buy"), "Done.")

    start(sources={"shop": shop.source("buy")}).chat(extra_headers=traced())

    assert shop_headers[0].keys().isdisjoint(traced())


def test_a_protocol_that_is_not_spoken_stops_the_start(collector, write_config):
    env = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}

    done = run_toolweave("serve", "--config", write_config(), "--port", 0, env=env)

    assert done.returncode != 0 and "set it to `http/protobuf`" in done.stdout
