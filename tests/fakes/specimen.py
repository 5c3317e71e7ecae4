"""An MCP server with the tools, prompts and resources that the conformance suite asks for."""

import asyncio
import re
import warnings

import mcp_types as types
from mcp import MCPDeprecationWarning, MCPError
from mcp.server.caching import CacheHint
from mcp.server.lowlevel import Server
from mcp.server.request_state import RequestStateBoundary, RequestStateSecurity
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp.shared.message import ServerMessageMetadata
from mcp_types.methods import CACHEABLE_METHODS
from starlette.responses import Response

from fakes.workshop import MODERN

IMAGE = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
AUDIO = {"type": "audio", "mimeType": "audio/wav", "data": "UklGRg=="}
STRING = {"type": "string"}
CONTACT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
    "properties": {"address": {"$ref": "#/$defs/address"}, "phone": STRING, "email": STRING},
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"required": ["address"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
DEFAULTS = {
    "name": STRING | {"default": "John Doe"},
    "age": {"type": "integer", "default": 30},
    "score": {"type": "number", "default": 95.5},
    "status": STRING | {"enum": ["active", "inactive", "pending"], "default": "active"},
    "verified": {"type": "boolean", "default": True},
}
PLAIN, TITLED = STRING | {"enum": ["a", "b"]}, [{"const": "a", "title": "A"}]
ENUMS = {
    "untitledSingle": PLAIN,
    "titledSingle": STRING | {"oneOf": TITLED},
    "legacyEnum": PLAIN | {"enumNames": ["A", "B"]},
    "untitledMulti": {"type": "array", "items": PLAIN},
    "titledMulti": {"type": "array", "items": {"anyOf": TITLED}},
}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Hi."}}


def form(**properties):
    schema = {"type": "object", "properties": properties}
    return {"method": "elicitation/create", "params": {"message": "?", "requestedSchema": schema}}


def done(**fields):
    return {"resultType": "complete", **fields}


def needs(questions, state=None):
    return {"resultType": "input_required", "inputRequests": questions, "requestState": state}


NAME = form(name=STRING)
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Hi.")}], "maxTokens": 9},
}
#: Tools that only give these blocks.
FIXED = {
    "test_simple_text": [text("Plain.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [AUDIO],
    "test_embedded_resource": [embedded("test://embedded")],
    "test_multiple_content_types": [text("Three."), IMAGE, embedded("test://mixed")],
    "json_schema_2020_12_tool": [text("Filed.")],
    "test_header_argument": [text("Routed.")],
}
SCHEMAS = {
    "json_schema_2020_12_tool": CONTACT,
    "test_header_argument": {
        "type": "object",
        "properties": {"region": STRING | {"x-mcp-header": "Region"}},
    },
}
#: Tools that ask in the handshake era's way, in the middle of the call.
INTERRUPTING = {
    "test_sampling": SAMPLE,
    "test_elicitation": form(username=STRING, email=STRING),
    "test_elicitation_sep1034_defaults": form(**DEFAULTS),
    "test_elicitation_sep1330_enums": form(**ENUMS),
}
#: Tools that ask in the 2026-07-28 way: the questions of each round.
ROUNDS = {
    "test_streaming_elicitation": [{"user_name": NAME}],
    "test_input_required_result_elicitation": [{"user_name": NAME}],
    "test_input_required_result_sampling": [{"capital_question": SAMPLE}],
    "test_input_required_result_list_roots": [{"client_roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_tampered_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_multiple_inputs": [
        {"user_name": NAME, "greeting": SAMPLE, "client_roots": ROOTS}
    ],
    "test_input_required_result_multi_round": [{"step1": NAME}, {"step2": form(color=STRING)}],
    "test_input_required_result_capabilities": [{"greeting": SAMPLE}],
}
PROMPTS = {
    "test_simple_prompt": lambda: [text("Plain.")],
    "test_prompt_with_arguments": lambda arg1, arg2: [text(f"{arg1} and {arg2}")],
    "test_prompt_with_embedded_resource": lambda resourceUri: [embedded(resourceUri)],
    "test_prompt_with_image": lambda: [IMAGE, text("Look.")],
    "test_input_required_result_prompt": lambda: [text("Answered.")],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Plain."},
    "test://static-binary": {"mimeType": "image/png", "blob": IMAGE["data"]},
}


class Specimen:
    def __init__(self, era):
        self._bus = InMemorySubscriptionBus()
        self._acting = {
            "test_tool_with_logging": self._log,
            "test_logging_tool": self._log,
            "test_tool_with_progress": self._report,
            "test_missing_capability": self._insist_on_sampling,
            "test_trigger_tool_change": self._add_tool,
            "test_trigger_prompt_change": lambda _: self._bus.publish(PromptsListChanged()),
        }
        self._tools = [*FIXED, *INTERRUPTING, *ROUNDS, *self._acting, "test_error_handling"]
        server = Server(
            "specimen",
            version="1",
            cache_hints=dict.fromkeys(CACHEABLE_METHODS, CacheHint(0, "public")),
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_list_prompts=always(prompts=[{"name": n, "description": n} for n in PROMPTS]),
            on_get_prompt=self._get_prompt,
            on_list_resources=always(resources=[{"uri": u, "name": u} for u in RESOURCES]),
            on_list_resource_templates=always(
                resourceTemplates=[{"uriTemplate": "test://template/{id}/data", "name": "data"}]
            ),
            on_read_resource=self._read_resource,
            on_subscribe_resource=always(),
            on_unsubscribe_resource=always(),
            on_completion=always(completion={"values": ["paris"]}),
            on_subscriptions_listen=ListenHandler(self._bus),
        )
        server.add_request_handler("logging/setLevel", types.SetLevelRequestParams, always())
        sealing = RequestStateBoundary(RequestStateSecurity.ephemeral(), default_audience=None)
        server.middleware.append(sealing)
        http = server.streamable_http_app()

        async def app(scope, receive, send):
            is_modern = (b"mcp-protocol-version", MODERN.encode()) in scope.get("headers", ())
            await (Response(status_code=400) if is_modern and era != MODERN else http)(
                scope, receive, send
            )

        self.app = app

    async def _list_tools(self, ctx, params):
        return done(
            tools=[
                {"name": n, "description": n, "inputSchema": SCHEMAS.get(n, {"type": "object"})}
                for n in self._tools
            ]
        )

    async def _call_tool(self, ctx, params):
        name = params.name
        if name in ROUNDS:
            number = int(params.request_state or 0)
            number += ROUNDS[name][number].keys() <= (params.input_responses or {}).keys()
            if number < len(ROUNDS[name]):
                return needs(ROUNDS[name][number], str(number))
            return done(content=[text(f"state-ok: {params.input_responses}")])
        if name in INTERRUPTING:
            return done(content=[text(f"Answered: {await self._interrupt(ctx, name)}")])
        if name in self._acting:
            await self._acting[name](ctx)
            return done(content=[text("Done.")])
        return done(content=FIXED.get(name, [text("It failed.")]), isError=name not in FIXED)

    async def _interrupt(self, ctx, name):
        question, answer = INTERRUPTING[name], types.ElicitResult
        request = types.server_request_adapter.validate_python(question)
        if question is SAMPLE:
            answer = types.CreateMessageResult
        related = ServerMessageMetadata(related_request_id=ctx.request_id)
        return await ctx.session.send_request(request, answer, metadata=related)

    async def _log(self, ctx):
        for line in ("started", "working", "completed"):
            with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
                await ctx.session.send_log_message("info", line, None, ctx.request_id)
            await asyncio.sleep(0.05)

    async def _report(self, ctx):
        for progress in (0, 50, 100):
            await ctx.session.report_progress(progress, 100)
            await asyncio.sleep(0.05)

    async def _insist_on_sampling(self, ctx):
        if ctx.session.client_capabilities.sampling is None:
            data = {"requiredCapabilities": {"sampling": {}}}
            raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "Needs sampling.", data)

    async def _add_tool(self, ctx):
        self._tools.append(f"added_{len(self._tools)}")
        await self._bus.publish(ToolsListChanged())

    async def _get_prompt(self, ctx, params):
        if params.name == "test_input_required_result_prompt" and not params.input_responses:
            return needs({"user_context": form(context=STRING)})
        blocks = PROMPTS[params.name](**params.arguments or {})
        return done(messages=[{"role": "user", "content": block} for block in blocks])

    async def _read_resource(self, ctx, params):
        uri = params.uri
        if match := re.fullmatch(r"test://template/(.+)/data", uri):
            return done(contents=[{"uri": uri, "text": f"Data for {match[1]}"}])
        if uri not in RESOURCES:
            raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": uri})
        return done(contents=[{"uri": uri, **RESOURCES[uri]}])


def always(**fields):
    async def handler(ctx, params):
        return done(**fields) if fields else {}

    return handler
