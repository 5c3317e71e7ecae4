"""Reads Responses items into chat messages. All the items of one reply become one message."""

from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from connectors.json import Json, dumps
from connectors.models.crossing import RESPONSES_STATE, malformed
from connectors.models.responses import forms
from connectors.toolset import Call
from proxy.api import thoughts
from proxy.api.responses.request import qualified
from proxy.api.translation import only_text, pair_up, plain, plain_result
from proxy.core.errors import invalid
from proxy.core.gateway import APPROVAL_TOOL
from proxy.core.ids import reply_id, turn_id_in
from proxy.core.names import accepted_name

APPROVAL_PREFIX = "mcpr_"

_ROLES = ("user", "assistant", "system", "developer")


@dataclass(slots=True)
class _Reply:
    #: It has its place in the history already, and is filled in at the end.
    message: Json
    turn_id: str | None
    texts: list[str] = field(default_factory=list)
    calls: list[Json] = field(default_factory=list)
    thoughts: list[Json] = field(default_factory=list)

    def fill(self) -> None:
        message, texts = self.message, self.texts
        later = [text if text[0].isspace() else f"\n\n{text}" for text in texts[1:]]
        message["content"] = "".join([*texts[:1], *later])
        if self.thoughts:
            message |= thoughts.joined(self.thoughts)
        if self.calls:
            message |= {"content": message["content"] or None, "tool_calls": self.calls}
        if self.turn_id:
            message["id"] = reply_id("resp_", self.turn_id)


def read_input(given: Any, *, may_be_empty: bool) -> list[Any]:
    if type(given) is str:
        return [{"role": "user", "content": given}]
    if type(given) is list and given:
        return given
    if may_be_empty and given in (None, []):
        return []
    raise malformed("input", "a string, or an array with at least one item")


def read_items(
    instructions: str | None, earlier: list[Json], items: list[Any], needs: list[str]
) -> list[Json]:
    """`earlier` are the items of the previous responses."""
    reader = _Reader(needs)
    messages = reader.messages
    if instructions:
        messages.append({"role": "system", "content": instructions})
    for index, item in enumerate(chain(earlier, items), -len(earlier)):
        if type(item) is not dict:
            raise malformed(f"input[{index}]", "an object")
        role, text = item.get("role"), only_text(item.get("content"))
        if role == "assistant":
            stands_alone = len(item) == 2 and not reader.is_in_reply
        else:
            stands_alone = role in _ROLES and item.get("type", "message") == "message"
        if stands_alone and text is not None:
            is_chat = len(item) == 2 and text is item["content"]
            messages.append(item if is_chat else {"role": role, "content": text})
        else:
            reader.add(item, f"input[{index}]")
    return reader.finish()


class _Reader:
    def __init__(self, needs: list[str]) -> None:
        self.messages: list[Json] = []
        self._needs = needs
        self._replies: list[_Reply] = []
        self._by_turn: dict[str, _Reply] = {}
        self._has_results = False

    @property
    def is_in_reply(self) -> bool:
        return bool(self._replies) and self.messages[-1] is self._replies[-1].message

    def finish(self) -> list[Json]:
        for reply in self._replies:
            reply.fill()
        if self._has_results or any(reply.calls for reply in self._replies):
            call = "call or `mcp_approval_request`"
            return pair_up(self.messages, "input", call, "call output or `mcp_approval_response`")
        return self.messages

    def add(self, item: Json, where: str) -> None:
        match item.get("type") or "message":
            case "message":
                self._add_message(item, where)
            case "function_call" | "custom_tool_call" as kind:
                self._add_call(item, forms.CALL_TYPES[kind], where)
            case "function_call_output" | "custom_tool_call_output":
                output = item.get("output") or ""
                if type(output) is not str:
                    output = plain_result(self._parts(output, f"{where}.output"))
                self._add_result(_text(item, "call_id", where), output)
            case "reasoning":
                self._add_reasoning(item, where)
            case "mcp_call":
                self._add_server_call(item, where)
            case "mcp_approval_request":
                asked = dumps({"tool": item.get("name"), "arguments": item.get("arguments")})
                call = Call(_approval_id(item, "id", where), APPROVAL_TOOL, asked)
                self._reply(call.id).calls.append(call.as_chat())
            case "mcp_approval_response":
                if type(approved := item.get("approve")) is not bool:
                    raise malformed(f"{where}.approve", "true or false")
                declined = f"decline: {item['reason']}" if item.get("reason") else "decline"
                id = _approval_id(item, "approval_request_id", where)
                self._add_result(id, "approve" if approved else declined)
            case "mcp_list_tools":
                pass  # The gateway has the list as it is now.
            case str(kind) if kind in forms.HOSTED_ITEMS:
                self._reply().thoughts.append({RESPONSES_STATE: [item]})
                if kind == "compaction":  # It stands for history that no other provider can read.
                    self._needs.append(f"{where} ({kind})")
            case kind:
                message = f"Toolweave does not support `{where}` ({kind!s:.50}). Leave it out."
                raise invalid(f"{where}.type", message, "unsupported_feature")

    def _reply(self, *ids: object) -> _Reply:
        """The reply that an item belongs to: the one that its ids name, or the one just before."""
        turn_id = next(filter(None, map(turn_id_in, ids)), None)
        if turn_id in self._by_turn:
            return self._by_turn[turn_id]
        if not self.is_in_reply or (turn_id and self._replies[-1].turn_id):
            self._replies.append(_Reply({"role": "assistant"}, None))
            if self.messages and self.messages[-1].get("role") == "assistant":
                self._adopt_bare_text()
            self.messages.append(self._replies[-1].message)
        reply = self._replies[-1]
        if turn_id:
            reply.turn_id, self._by_turn[turn_id] = turn_id, reply
        return reply

    def _adopt_bare_text(self) -> None:
        """A message without an id, just before a reply's other items, is that reply's text."""
        if "content" in self.messages[-1]:
            self._replies[-1].texts += filter(None, [self.messages.pop()["content"]])

    def _add_message(self, item: Json, where: str) -> None:
        role, content = item.get("role"), item.get("content")
        if role not in _ROLES:
            raise malformed(f"{where}.role", "`user`, `assistant`, `system` or `developer`")
        if role != "assistant":
            parts = (
                content if type(content) is str else plain(self._parts(content, f"{where}.content"))
            )
            self.messages.append({"role": role, "content": parts})
            return
        reply = self._reply(item.get("id"))
        if text := content if type(content) is str else _said(content, f"{where}.content"):
            reply.texts.append(text)
        if phase := item.get("phase"):
            said = [{"type": "output_text", "text": text, "annotations": []}]
            kept = {"type": "message", "content": said, "phase": phase}
            reply.thoughts.append({RESPONSES_STATE: [kept]})

    def _add_call(self, item: Json, kind: str, where: str) -> None:
        _text(item, "name", where)
        written = _text(item, forms.CALL_ITEMS[kind][1], where)
        call = Call(_text(item, "call_id", where), qualified(item), written, kind)
        self._reply(call.id, item.get("id")).calls.append(call.as_chat())

    def _add_result(self, id: str, content: str | list[Json]) -> None:
        self.messages.append({"role": "tool", "tool_call_id": id, "content": content})
        self._has_results = True

    def _add_reasoning(self, item: Json, where: str) -> None:
        sealed, text = item.get("encrypted_content"), forms.reasoning_text(item)
        if thoughts.is_sealed(sealed):
            thought = thoughts.unseal(str(sealed), text, f"{where}.encrypted_content")
        elif sealed:
            own = {k: v for k, v in item.items() if v is not None and k != "status"}
            thought = {RESPONSES_STATE: [own]}
        else:
            thought = {"reasoning_content": text} if item.get("content") else {}
        self._reply(thought.get("id"), item.get("id")).thoughts.append(thought)

    def _add_server_call(self, item: Json, where: str) -> None:
        """Ours come back with the rest of their step. Another server's is all there is of it."""
        id = _text(item, "id", where)
        if turn_id_in(id):
            self._reply(id)
            return
        name = accepted_name(_text(item, "name", where))
        self._reply().calls.append(Call(id, name, _text(item, "arguments", where)).as_chat())
        error = item.get("error")
        self._add_result(id, f"Error: {dumps(error)}" if error else str(item.get("output") or ""))

    def _parts(self, content: Any, where: str) -> list[Json]:
        if type(content) is not list:
            raise malformed(where, "a string, or an array of content parts")
        return [forms.part_of(c, f"{where}[{i}]", self._needs) for i, c in enumerate(content)]


def _said(content: Any, where: str) -> str:
    if type(content) is list and all(type(part) is dict for part in content):
        texts = [part.get("text", part.get("refusal")) for part in content]
        if all(type(text) is str for text in texts):
            return "".join(texts)
    raise malformed(where, "a string, or an array of `output_text` parts")


def _text(item: Json, name: str, where: str) -> str:
    if type(value := item.get(name)) is not str:
        raise malformed(f"{where}.{name}", "a string")
    return value


def _approval_id(item: Json, name: str, where: str) -> str:
    return "call_" + _text(item, name, where).removeprefix(APPROVAL_PREFIX)
