"""Chat Completions replies written by hand, for providers that bend the protocol."""

import asyncio
import json

from starlette.responses import JSONResponse, StreamingResponse

DONE = b"data: [DONE]\n\n"


def delta(finish=None, choice=0, logprobs=None, **fields):
    entry = {"index": choice, "delta": fields, "finish_reason": finish, "logprobs": logprobs}
    return {"choices": [entry]}


def fragment(name=None, arguments=None, **fields):
    """One entry of `delta.tool_calls`, with only the fields given."""
    function = {"name": name, "arguments": arguments}
    return fields | {"function": {k: v for k, v in function.items() if v is not None}}


def tc(name=None, arguments=None, **fields):
    return delta(tool_calls=[fragment(name, arguments, **fields)])


def framed(chunk):
    if isinstance(chunk, bytes):
        return chunk
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


def sse(*chunks, pause=0):
    """Bytes are sent as they are. With a `pause`, each chunk arrives in a read of its own."""

    async def body():
        for chunk in chunks:
            if isinstance(chunk, Exception):
                raise chunk  # The server drops the connection.
            yield framed(chunk)
            await asyncio.sleep(pause)

    return StreamingResponse(body(), media_type="text/event-stream")


def completion(*messages, finish="stop", logprobs=None, **fields):
    choices = [
        {"index": index, "message": message, "finish_reason": finish, "logprobs": logprobs}
        for index, message in enumerate(messages)
    ]
    return JSONResponse({"choices": choices, **fields})
