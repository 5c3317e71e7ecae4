"""A script in the place of a model. It knows only what the proxy shows it, as a model would."""

from collections.abc import Iterator

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from connectors.json import Json, decode, dumps
from connectors.toolset import Call


async def complete(request: Request) -> Response:
    text, calls = _next_step((await request.json())["messages"])
    return StreamingResponse(_chunks(text, calls), media_type="text/event-stream")


def _next_step(messages: list[Json]) -> tuple[str, list[Call]]:
    results = {m["tool_call_id"]: m["content"] for m in messages if m["role"] == "tool"}
    if "order" not in results:
        return "Let me look that up.", [Call("order", "view_order", dumps({"id": "7"}))]
    order = decode(results["order"])
    if "weather" not in results:
        city = dumps({"city": order["city"]})
        return "", [Call("weather", "get_weather", city), Call("map", "show_on_map", city)]
    if messages[-1]["role"] == "tool":
        return f"It is in {order['city']}, where it is {results['weather']}. See your map.", []
    return f"The tracking code is {order['tracking_code']}.", []


def _chunks(text: str, calls: list[Call]) -> Iterator[str]:
    deltas: list[Json] = [{"content": text}]
    deltas += [{"tool_calls": [{"index": i, **call.as_chat()}]} for i, call in enumerate(calls)]
    ending = {"delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    for choice in (*({"delta": delta} for delta in deltas), ending):
        yield f"data: {dumps({'choices': [{'index': 0, **choice}]})}\n\n"
    yield "data: [DONE]\n\n"
