"""The demo's application: an ordinary Chat Completions client with one tool of its own."""

import asyncio

import aiohttp

from connectors.json import Json, decode
from proxy.cli.transcript import Transcript
from proxy.core.errors import ProxyError


def tool(name: str, description: str) -> Json:
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    spec = {"name": name, "description": description, "parameters": city}
    return {"type": "function", "function": spec}


MAP_TOOL = tool("show_on_map", "Show a city on the user's map.")
MAX_TURNS, MAX_TRIES = 5, 30


class Client:
    def __init__(self, session: aiohttp.ClientSession, model: str) -> None:
        self.messages: list[Json] = []
        self.restored_turns = 0
        self._session = session
        self._model = model

    async def server_tools(self) -> list[Json]:
        """A slow machine can take a few tries to start the MCP server."""
        for _ in range(MAX_TRIES):
            async with self._session.get("/v1/tools", params={"model": self._model}) as reply:
                body = await reply.json()
            if reply.ok:
                return list(body["data"])
            await asyncio.sleep(1)
        raise _error(reply.status, body)

    async def say(self, text: str, tools: list[Json]) -> None:
        self.messages.append({"role": "user", "content": text})
        transcript = Transcript()
        for _ in range(MAX_TURNS):
            self.messages.append(message := await self._turn(tools, transcript))
            for call in message["tool_calls"]:
                name, result = call["function"]["name"], "The map shows it."
                transcript.call(name, call["function"]["arguments"], "this client")
                transcript.result(name, result)
                self.messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": result}
                )
            if not message["tool_calls"]:
                break
        transcript.end_line()

    async def _turn(self, tools: list[Json], transcript: Transcript) -> Json:
        message: Json = {"role": "assistant", "content": "", "tool_calls": []}
        body: Json = {"model": self._model, "messages": self.messages, "tools": tools}
        body |= {"stream": True, "servertool_results": True}
        async with self._session.post("/v1/chat/completions", json=body) as reply:
            if not reply.ok:
                raise _error(reply.status, await reply.json())
            self.restored_turns = int(reply.headers["Toolweave-Restored-Turns"])
            async for line in reply.content:
                if line.startswith(b"data: {"):
                    _take(decode(line[6:]), message, transcript)
        return message


def _take(chunk: Json, message: Json, transcript: Transcript) -> None:
    match chunk:
        case {"error": _}:
            raise _error(502, chunk)
        case {"servertool": {"state": "Created"} as call}:
            transcript.call(call["name"], call["contents"], f"Toolweave, on `{call['source']}`")
        case {"servertool": call}:
            transcript.result(call["name"], call["result"], failed=call["state"] == "Failed")
        case {"choices": [{"delta": delta}]}:
            message["id"] = chunk["id"]
            message["content"] += delta.get("content", "")
            message["tool_calls"] += delta.get("tool_calls", [])
            transcript.text(delta.get("content", ""))


def _error(status: int, body: Json) -> ProxyError:
    return ProxyError(status, body["error"]["code"], body["error"]["message"])
