"""A turn's events as a Messages reply. Server-side calls do not show."""

from connectors.json import Json, dumps
from connectors.model import CallDelta, Delta, text_of
from connectors.models.anthropic import forms
from connectors.models.anthropic.forms import EXTRA_FIELDS
from connectors.models.calls import is_object
from connectors.models.crossing import ANTHROPIC_STATE, state_of
from connectors.toolset import Call
from proxy.api.messages.request import FIELD_NAMES
from proxy.api.thoughts import Thought
from proxy.api.translation import named_event, renamed
from proxy.core.errors import ProxyError
from proxy.core.events import Answer, Event, Finished
from proxy.core.ids import reply_id
from proxy.core.turn import Turn

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_STOP = named_event({"type": "message_stop"})
_PING = named_event({"type": "ping"})


def anthropic_error(error: ProxyError) -> Json:
    usual = "api_error" if error.status >= 500 else "invalid_request_error"
    message = str(renamed(error, FIELD_NAMES))
    if error.code == "context_length_exceeded" and "prompt is too long" not in message:
        message = f"prompt is too long: {message}"  # On these words, clients compact and go on.
    kind = _ERROR_TYPES.get(error.status, usual)
    return {"type": "error", "error": {"type": kind, "message": message, "code": error.code}}


class MessagesRendering:
    """A stream has one block open at a time."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        thinking = turn.loop.native.fields.get("thinking") if turn.loop.native else None
        #: A client that did not ask to think expects text in the first block.
        self._shows_thoughts = thinking is not None and thinking.get("type") != "disabled"
        self._index = -1
        self._open: str | None = None
        self._thought = Thought()
        #: How many calls have begun, and the pieces of the last one.
        self._calls = 0
        self._arguments: list[str] = []
        #: Beside server-side tools, calls come whole at the end, so they can be checked first.
        self._streams_calls = not turn.loop.tools.toolset.offered()
        #: What came in the middle of a call's arguments. None while nothing has.
        self._waiting: list[Delta] | None = None

    def whole(self, finished: Finished) -> Json:
        answer = finished.answers[0]
        fields = answer.fields
        uses = {call.id: _use(call, answer) for call in answer.calls}
        content = forms.assistant_blocks({**fields, "content": answer.text}, uses)
        if self._shows_thoughts and ANTHROPIC_STATE not in fields and Thought.is_in(fields):
            text = self._thought.add(fields)
            signature = self._thought.sealed(self._turn.id)
            content.insert(0, {"type": "thinking", "thinking": text, "signature": signature})
        content = content or [{"type": "text", "text": ""}]
        usage = forms.usage_of(finished.usage or {})
        return self._message(content, usage) | _stop(finished)

    def opening(self) -> bytes:
        message = self._message([], {"input_tokens": 0, "output_tokens": 0})
        return named_event({"type": "message_start", "message": message})

    def event(self, event: Event) -> bytes:
        if isinstance(event, Delta):
            if self._must_wait():
                self._waiting = self._waiting or []
                self._waiting.append(event)
                return b""
            return self._output(event)
        if isinstance(event, CallDelta):
            return self._call_piece(event) if self._streams_calls else b""
        if isinstance(event, Finished):
            return self._ending(event)
        return self._close() if self._open == "thinking" else b""

    def keep_alive(self) -> bytes:
        return _PING

    def failure(self, error: ProxyError) -> bytes:
        return named_event(anthropic_error(error))

    def _message(self, content: list[Json], usage: Json) -> Json:
        return {
            "id": reply_id("msg_", self._turn.id),
            "type": "message",
            "role": "assistant",
            "model": self._turn.request.fields["model"],
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
            "conversation_token": self._turn.token,
        }

    def _output(self, delta: Delta) -> bytes:
        data, text = b"", delta.text
        if fields := delta.fields:
            text += text_of(fields.get("refusal"))
            if ANTHROPIC_STATE in fields:
                data = b"".join(map(self._own_block, state_of(fields, ANTHROPIC_STATE)))
            elif self._shows_thoughts and Thought.is_in(fields):
                data = self._enter("thinking", thinking="", signature="")
                if piece := self._thought.add(fields):
                    data += self._delta("thinking_delta", thinking=piece)
        if text:
            data += self._enter("text", text="") + self._delta("text_delta", text=text)
        return data

    def _own_block(self, block: Json) -> bytes:
        """A finished block from a provider of this API. Its text may have been sent already."""
        kind, data = block["type"], b""
        if kind == "text":
            citations = state_of(block, "citations") if self._open == "text" else ()
            data = b"".join(self._delta("citations_delta", citation=each) for each in citations)
        elif kind == "thinking":
            if self._open != "thinking":
                data = self._start({"type": kind, "thinking": "", "signature": ""})
                data += self._delta("thinking_delta", thinking=block.get("thinking", ""))
            return data + self._close(block.get("signature", ""))
        elif "input" in block:
            data = self._start(block | {"input": {}})
            data += self._delta("input_json_delta", partial_json=dumps(block["input"]))
        else:
            data = self._start(block)
        return data + self._close()

    def _call_piece(self, piece: CallDelta) -> bytes:
        call, data = piece.call, b""
        if piece.index >= self._calls:
            if self._must_wait():
                self._waiting = self._waiting or []
                return b""
            data = self._start(forms.tool_use(call.id, call.name, ""))
            self._calls, self._arguments = piece.index + 1, []
        if piece.index != self._calls - 1 or self._open != "tool_use":
            return b""  # Its arguments were whole, so this is white space.
        self._arguments.append(call.arguments)
        return data + self._delta("input_json_delta", partial_json=call.arguments)

    def _must_wait(self) -> bool:
        """Providers can mix the pieces of several calls, which this API's streams cannot."""
        if self._open != "tool_use":
            return False
        return self._waiting is not None or not is_object("".join(self._arguments))

    def _ending(self, finished: Finished) -> bytes:
        answer = finished.answers[0]
        events = [self._output(delta) for delta in self._waiting or ()]
        for call in answer.calls[self._calls :]:
            use = _use(call, answer)
            events.append(self._start(use | {"input": {}}))
            events.append(self._delta("input_json_delta", partial_json=dumps(use["input"])))
        if self._index < 0:
            events.append(self._enter("text", text=""))
        usage = forms.usage_of(finished.usage or {})
        totals = named_event({"type": "message_delta", "delta": _stop(finished), "usage": usage})
        return b"".join([*events, self._close(), totals, _STOP])

    def _enter(self, kind: str, **empty: str) -> bytes:
        return b"" if self._open == kind else self._start({"type": kind, **empty})

    def _start(self, block: Json) -> bytes:
        closed = self._close()
        self._index, self._open = self._index + 1, block["type"]
        event = {"type": "content_block_start", "index": self._index, "content_block": block}
        return closed + named_event(event)

    def _delta(self, kind: str, **fields: object) -> bytes:
        delta = {"type": kind, **fields}
        return named_event({"type": "content_block_delta", "index": self._index, "delta": delta})

    def _close(self, signature: str | None = None) -> bytes:
        if self._open is None:
            return b""
        data = b""
        if self._open == "thinking":
            signature = self._thought.sealed(self._turn.id) if signature is None else signature
            data, self._thought = self._delta("signature_delta", signature=signature), Thought()
        self._open = None
        return data + named_event({"type": "content_block_stop", "index": self._index})


def _use(call: Call, answer: Answer) -> Json:
    was_cut = answer.finish_reason == "length" and call is answer.calls[-1]
    return forms.tool_use(call.id, call.name, "" if was_cut else call.arguments)


def _stop(finished: Finished) -> Json:
    answer = finished.answers[0]
    reason = "refusal" if answer.fields.get("refusal") else forms.STOP_REASONS[answer.finish_reason]
    stop: Json = {"stop_reason": reason, "stop_sequence": None}
    if finished.extra:
        stop |= {name: finished.extra[name] for name in EXTRA_FIELDS if name in finished.extra}
        if not answer.calls:
            stop["stop_reason"] = finished.extra.get("stop_reason", reason)
    return stop
