"""A script in the place of a model. It knows only what the proxy shows it, as a model would."""

from collections.abc import Iterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from connectors.json import Json, decode, dumps
from connectors.model import text_of
from connectors.models.definitions import tool_name
from connectors.toolset import Call

_APOLOGY = "I am a script, and know only the story of order 7."


async def complete(request: Request) -> Response:
    body = await request.json()
    text, calls = _next_step(body["messages"], set(map(tool_name, body.get("tools", ()))))
    # About four characters make a token.
    read, written = len(dumps(body)) // 4, len(text + "".join(c.arguments for c in calls)) // 4
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    return StreamingResponse(_chunks(text, calls, usage), media_type="text/event-stream")


def _next_step(messages: list[Json], offered: set[str | None]) -> tuple[str, list[Call]]:
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    said = text_of(messages[-1].get("content")).lower()
    if not offered >= {"view_order", "get_weather"}:
        return f"{_APOLOGY} It needs the tools `view_order` and `get_weather`.", []
    if "order" not in results:
        opening = "" if "order 7" in said else f"{_APOLOGY} "
        return f"{opening}Let me look that up.", [Call("order", "view_order", dumps({"id": "7"}))]
    if not results["order"].startswith("{"):
        return f"I could not look it up. {results['order']}", []
    order = decode(results["order"])
    if "weather" not in results:
        city = dumps({"city": order["city"]})
        on_map = [Call("map", "show_on_map", city)] if "show_on_map" in offered else []
        return "", [Call("weather", "get_weather", city), *on_map]
    if messages[-1]["role"] == "tool":
        answer = f"It is in {order['city']}, where it is {results['weather']}."
        return f"{answer} See your map." if "map" in results else answer, []
    if "tracking" in said:
        return f"The tracking code is {order['tracking_code']}.", []
    return f"{_APOLOGY} Ask me for its tracking code.", []


def _chunks(text: str, calls: list[Call], usage: Json) -> Iterator[str]:
    deltas: list[Json] = [{"content": text}]
    deltas += [{"tool_calls": [{"index": i, **call.as_chat()}]} for i, call in enumerate(calls)]
    ending: Json = {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    for choice in (*({"delta": delta} for delta in deltas), ending):
        yield f"data: {dumps({'choices': [{'index': 0, **choice}]})}\n\n"
    yield f"data: {dumps({'choices': [], 'usage': usage})}\n\n"
    yield "data: [DONE]\n\n"
