"""A turn's events as a response. A whole reply is made from the same items, without the events."""

import time

from connectors.json import Json
from connectors.model import CallDelta, Delta
from connectors.models.crossing import RESPONSES_STATE
from connectors.models.responses import forms
from proxy.api.endpoint import openai_error
from proxy.api.responses.output import Output
from proxy.api.responses.request import FIELD_NAMES, ResponsesRequest
from proxy.api.translation import renamed
from proxy.core.errors import ProxyError
from proxy.core.events import Event, Finished, ServerCall
from proxy.core.ids import reply_id
from proxy.core.turn import Turn

#: The request's fields that a response repeats, with their defaults.
_ECHOED: Json = {
    "tools": [],
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "metadata": {},
    "text": {"format": {"type": "text"}},
    "truncation": "disabled",
    "background": False,
    **dict.fromkeys(("instructions", "previous_response_id", "max_output_tokens", "reasoning")),
    **dict.fromkeys(("temperature", "top_p", "user", "safety_identifier", "prompt_cache_key")),
}
_ERROR_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}


def responses_error(error: ProxyError) -> Json:
    return openai_error(renamed(error, FIELD_NAMES))


class ResponsesRendering:
    def __init__(self, turn: Turn, body: Json, request: ResponsesRequest) -> None:
        self._output = Output(turn, request.namespaced)
        self._is_streamed = turn.loop.stream
        self._final: Json | None = None
        self._head = {
            "id": reply_id("resp_", turn.id),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "model": body["model"],
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": request.store,
            "conversation_token": turn.token,
            **_ECHOED,
            **{
                name: value for name, value in body.items() if name in _ECHOED and value is not None
            },
        }

    def final(self, finished: Finished) -> Json:
        if self._final is None:
            if not self._is_streamed:
                self._replay(finished)
            reason = forms.INCOMPLETE_REASONS.get(finished.answers[0].finish_reason)
            status = "incomplete" if reason else "completed"
            self._output.finish(status)
            self._final = self._head | {
                "status": status,
                "incomplete_details": {"reason": reason} if reason else None,
                "completed_at": None if reason else int(time.time()),
                "output": self._output.items,
                "usage": forms.usage_of(finished.usage or {}),
            }
        return self._final

    whole = final

    def opening(self) -> bytes:
        self._output.emit("response.created", {"response": self._head})
        return self.keep_alive()

    def event(self, event: Event) -> bytes:
        if isinstance(event, Delta):
            self._output.add_delta(event)
        elif isinstance(event, CallDelta):
            self._output.add_call(event)
        elif isinstance(event, ServerCall):
            self._output.add_server_call(event)
        else:
            response = self.final(event)
            self._output.emit(f"response.{response['status']}", {"response": response})
        return self._output.take_events()

    def keep_alive(self) -> bytes:
        self._output.emit("response.in_progress", {"response": self._head})
        return self._output.take_events()

    def failure(self, error: ProxyError) -> bytes:
        """OpenAI's SDKs raise on an event with `error`. Others wait for `response.failed`."""
        shown = responses_error(error)
        details = {name: shown["error"][name] for name in ("code", "message", "param")}
        self._output.emit("error", details | shown)
        cause = {
            "code": _ERROR_CODES.get(error.status, "server_error"),
            "message": details["message"],
        }
        failed = self._head | {"status": "failed", "error": cause, "output": self._output.items}
        self._output.emit("response.failed", {"response": failed})
        return self._output.take_events()

    def _replay(self, finished: Finished) -> None:
        output, answer = self._output, finished.answers[0]
        fields = dict(answer.fields)
        said: Json = {
            name: fields.pop(name) for name in ("annotations", "refusal") if name in fields
        }
        if RESPONSES_STATE in fields:  # Each of its items has its own share of the text.
            fields.pop("reasoning_content", None)
        if fields:
            output.add_delta(Delta("", fields))
        for call in finished.server_calls:
            output.add_server_call(call)
        output.add_delta(Delta(answer.text, said, answer.logprobs))
        for index, each in enumerate(answer.calls):
            output.add_call(CallDelta(index, each))
