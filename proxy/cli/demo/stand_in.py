"""A script in the place of a model. It knows only what the proxy shows it, as a model would."""

from collections.abc import Iterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from connectors.json import Json, decode, dumps
from connectors.models.definitions import tool_name
from connectors.toolset import Call


async def complete(request: Request) -> Response:
    body = await request.json()
    has_map = "show_on_map" in map(tool_name, body.get("tools", ()))
    text, calls = _next_step(body["messages"], has_map)
    return StreamingResponse(_chunks(text, calls), media_type="text/event-stream")


def _next_step(messages: list[Json], has_map: bool) -> tuple[str, list[Call]]:
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    if "order" not in results:
        return "Let me look that up.", [Call("order", "view_order", dumps({"id": "7"}))]
    order = decode(results["order"])
    if "weather" not in results:
        city = dumps({"city": order["city"]})
        on_map = [Call("map", "show_on_map", city)] if has_map else []
        return "", [Call("weather", "get_weather", city), *on_map]
    if messages[-1]["role"] == "tool":
        answer = f"It is in {order['city']}, where it is {results['weather']}."
        return f"{answer} See your map." if has_map else answer, []
    return f"The tracking code is {order['tracking_code']}.", []


def _chunks(text: str, calls: list[Call]) -> Iterator[str]:
    deltas: list[Json] = [{"content": text}]
    deltas += [{"tool_calls": [{"index": i, **call.as_chat()}]} for i, call in enumerate(calls)]
    ending: Json = {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    for choice in (*({"delta": delta} for delta in deltas), ending):
        yield f"data: {dumps({'choices': [{'index': 0, **choice}]})}\n\n"
    yield "data: [DONE]\n\n"
