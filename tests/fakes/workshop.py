"""A real MCP server, built on the SDK, in either era and over every transport.

`Workshop(era).app` serves `/mcp`, `.sse_app` serves `/sse`, and `workshop_child(era)` is the
configuration of a source that runs this file over stdio.
"""

import asyncio
import json
import os
import sys
import warnings

import mcp_types as types
from mcp import MCPDeprecationWarning, stdio_server
from mcp.server.lowlevel.server import NotificationOptions
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.runner import serve_loop
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse

MODERN, HANDSHAKE = ERAS = ("2026-07-28", "2025-11-25")
NAME_FORM = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}


def workshop_child(era=MODERN, **settings):
    return {"command": sys.executable, "args": [__file__, era], **settings}


class Workshop:
    """`options` go to `MCPServer`. `events` notes each `wait` that started or was cancelled."""

    def __init__(self, era=MODERN, *, json_response=False, stateless=False, **options):
        self.era = era
        self.events = []
        self.headers = []
        self.server = MCPServer(
            "workshop", instructions="Measure twice.", log_level=None, **options
        )
        self._add_tools()
        self._add_prompts_and_resources()
        self._http = self.server.streamable_http_app(
            json_response=json_response, stateless_http=stateless
        )
        self.sse_app = self.server.sse_app()

    @property
    def app(self):
        async def app(scope, receive, send):
            if scope["type"] == "http":
                self.headers.append(headers := Headers(scope=scope))
                if self.era != MODERN and headers.get("mcp-protocol-version") == MODERN:
                    refusal = PlainTextResponse("Bad Request: Unsupported protocol version", 400)
                    return await refusal(scope, receive, send)
            return await self._http(scope, receive, send)

        return app

    async def run_stdio(self):
        if self.era == MODERN:
            return await self.server.run_stdio_async()
        server = self.server._lowlevel_server
        options = server.create_initialization_options(NotificationOptions(True, True, True))
        async with stdio_server() as streams:
            return await serve_loop(server, *streams, lifespan_state={}, init_options=options)

    def _add_tools(self):
        tool, notes = self.server.tool, {}

        def session_of(ctx):
            request = ctx.request_context.request
            if request is None:
                return None
            return request.headers.get("mcp-session-id") or request.query_params.get("session_id")

        @tool(annotations=types.ToolAnnotations(read_only_hint=True))
        async def add(a: int, b: int) -> int:
            """Adds two numbers."""
            return a + b

        @tool()
        async def keep(note: str, ctx: Context) -> str:
            """Remembers a note for this session."""
            notes[session_of(ctx)] = note
            return "kept"

        @tool()
        async def recite(ctx: Context) -> str:
            """Says this session's note."""
            return notes.get(session_of(ctx), "nothing")

        @tool(structured_output=False)
        async def inspect(ctx: Context):
            """Tells what the server knows about this call."""
            seen = {"pid": os.getpid(), "cwd": os.getcwd(), "era": ctx.protocol_version}
            seen |= {"headers": dict(ctx.headers or {}), "meta": ctx.request_context.meta}
            return json.dumps(seen | {"env": {} if ctx.headers else dict(os.environ)})

        @tool()
        async def wait(seconds: float) -> str:
            """Takes its time."""
            self.events.append("started")
            try:
                await asyncio.sleep(seconds)
            except asyncio.CancelledError:
                self.events.append("cancelled")
                raise
            return "waited"

        @tool(name="events")
        async def tell_events() -> str:
            """Says what became of each `wait`."""
            return " ".join(self.events)

        @tool()
        async def count(to: int, ctx: Context) -> str:
            """Reports progress, and logs a line."""
            with warnings.catch_warnings(action="ignore", category=MCPDeprecationWarning):
                await ctx.info("counting")
            for number in range(1, to + 1):
                await ctx.report_progress(number, to, f"at {number}")
            return f"counted to {to}"

        @tool(structured_output=False)
        async def greet(ctx: Context) -> str | types.InputRequiredResult:
            """Asks the user's name."""
            if ctx.protocol_version != MODERN:
                answer = await ctx.session.elicit_form("Your name?", NAME_FORM, ctx.request_id)
            elif (answer := (ctx.input_responses or {}).get("who")) is None:
                form = types.ElicitRequestFormParams(
                    message="Your name?", requested_schema=NAME_FORM
                )
                return types.InputRequiredResult(
                    input_requests={"who": types.ElicitRequest(params=form)}, request_state="asked"
                )
            return f"Hello, {answer.content['name']}" if answer.content else answer.action

        @tool(structured_output=False)
        async def draw():
            """Gives a picture with a caption."""
            return ["A dot.", Image(data=b"\x89PNG dot", format="png")]

        @tool(structured_output=False)
        async def fill(size: int):
            """Gives this many characters."""
            return "x" * size

        @tool()
        async def fail() -> types.CallToolResult:
            """Always fails."""
            return types.CallToolResult(content=[types.TextContent(text="jammed")], is_error=True)

        @tool()
        async def grow(name: str, ctx: Context) -> str:
            """Adds a tool and a prompt, and says that the lists changed."""
            self.server.add_tool(lambda: "grown", name=name, description="A new tool.")
            self.server.prompt(name)(lambda: "grown")
            if ctx.protocol_version == MODERN:
                await ctx.notify_tools_changed()
                await ctx.notify_prompts_changed()
            else:
                await ctx.session.send_tool_list_changed()
                await ctx.session.send_prompt_list_changed()
            return "grew"

    def _add_prompts_and_resources(self):
        @self.server.prompt()
        def review(topic: str) -> str:
            """Asks for a review."""
            return f"Review {topic}."

        @self.server.resource("workshop://rules")
        def rules() -> str:
            return "Wear goggles."

        @self.server.resource("workshop://benches/{number}")
        def bench(number: str) -> str:
            return f"Bench {number} is free."

        @self.server.completion()
        async def complete(ref, argument, context):
            words = ["sanding", "sawing", "turning"]
            return types.Completion(values=[w for w in words if w.startswith(argument.value)])


if __name__ == "__main__":
    asyncio.run(Workshop(sys.argv[1]).run_stdio())
