"""The Chat Completions face."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import count

from connectors.json import Json, encode
from connectors.model import CallDelta, Delta
from connectors.verbatim import Verbatim
from proxy.api.delivery import deliver, open_turn
from proxy.api.endpoint import openai_error
from proxy.api.exchange import Exchange
from proxy.core.errors import ProxyError
from proxy.core.events import Answer, Event, Finished, ServerCall
from proxy.core.ids import reply_id
from proxy.core.turn import Turn

_DONE = b"data: [DONE]\n\n"


async def create_completion(exchange: Exchange) -> None:
    body = await exchange.json()
    turn = await open_turn(exchange, "chat", body)
    turn.loop.verbatim = Verbatim(exchange.body, body.get("messages") or [])
    await deliver(exchange, turn, ChatRendering(turn))


class ChatRendering:
    def __init__(self, turn: Turn) -> None:
        self._fields = turn.request.fields
        self._id = reply_id("chatcmpl-", turn.id)
        self._token = turn.token
        self._head = {"id": self._id, "created": int(time.time()), "model": self._fields["model"]}
        self._opened_calls: set[tuple[int, int]] = set()
        self._opened_choices = {0}
        self._places: defaultdict[tuple[int, str], Iterator[int]] = defaultdict(count)

    def whole(self, finished: Finished) -> Json:
        choices = [_choice(index, answer) for index, answer in enumerate(finished.answers)]
        choices[0]["message"]["id"] = self._id
        reply = {"object": "chat.completion", "choices": choices, **self._totals(finished)}
        if finished.server_calls:
            reply["servertools"] = [self._servertool(call) for call in finished.server_calls]
        return finished.extra | self._head | reply

    def opening(self) -> bytes:
        delta = {"role": "assistant", "id": self._id}
        return self._chunk([_piece(delta)], conversation_token=self._token)

    def event(self, event: Event) -> bytes:
        if isinstance(event, Delta):
            delta = {"content": event.text} if event.text else {}
            if event.fields:
                delta |= self._numbered(event.fields, event.choice)
            piece = _piece(delta, event.choice)
            if event.logprobs:
                piece["logprobs"] = event.logprobs
            return self._open(event.choice) + self._chunk([piece])
        if isinstance(event, CallDelta):
            piece = _piece({"tool_calls": [self._call_piece(event)]}, event.choice)
            return self._open(event.choice) + self._chunk([piece])
        if isinstance(event, ServerCall):
            return self._chunk([_piece({})], servertool=self._servertool(event))
        return b"".join(map(self._open, range(len(event.answers)))) + self._ending(event)

    def keep_alive(self) -> bytes:
        return self._chunk([_piece({})])

    def failure(self, error: ProxyError) -> bytes:
        return b"data: %b\n\n%b" % (encode(openai_error(error)), _DONE)

    def _ending(self, finished: Finished) -> bytes:
        choices = [
            _piece({}, index) | {"finish_reason": answer.finish_reason}
            for index, answer in enumerate(finished.answers)
        ]
        totals = finished.extra | self._totals(finished)
        if self._fields.get("stream_options", {}).get("include_usage"):
            return self._chunk(choices) + self._chunk([], **totals) + _DONE
        return self._chunk(choices, **totals) + _DONE

    def _totals(self, finished: Finished) -> Json:
        steps = finished.step_usage
        return {"usage": finished.usage, "step_usage": steps, "conversation_token": self._token}

    def _servertool(self, event: ServerCall) -> Json:
        call = event.call
        shown = {"name": call.name, "id": call.id, "contents": call.arguments, "state": event.state}
        if self._fields.get("servertool_results"):
            return shown | {"source": event.source, "result": event.output or None}
        return shown

    def _open(self, choice: int) -> bytes:
        """The role comes alone: the OpenAI SDK counts a choice's first chunk twice."""
        if choice in self._opened_choices:
            return b""
        self._opened_choices.add(choice)
        return self._chunk([_piece({"role": "assistant"}, choice)])

    def _numbered(self, fields: Json, choice: int) -> Json:
        """OpenAI's SDKs raise when a list of objects grows by an entry without an `index`."""
        return {
            name: [
                {"index": next(self._places[choice, name]), **each} if type(each) is dict else each
                for each in value
            ]
            if type(value) is list
            else value
            for name, value in fields.items()
        }

    def _call_piece(self, event: CallDelta) -> Json:
        call = event.call.as_chat()
        # Clients add up every string in a call's pieces, so its id and name are sent once.
        if (event.choice, event.index) in self._opened_calls:
            del call["id"], call["type"], call[event.call.type]["name"]
        self._opened_calls.add((event.choice, event.index))
        return {"index": event.index, **call}

    def _chunk(self, choices: list[Json], /, **more: object) -> bytes:
        chunk = {**more, **self._head, "object": "chat.completion.chunk", "choices": choices}
        return b"data: %b\n\n" % encode(chunk)


def _piece(delta: Json, index: int = 0) -> Json:
    return {"index": index, "delta": delta, "finish_reason": None}


def _choice(index: int, answer: Answer) -> Json:
    finish = {"logprobs": answer.logprobs, "finish_reason": answer.finish_reason}
    return {"index": index, "message": answer.as_chat(), **finish}
