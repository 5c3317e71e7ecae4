"""Carries any provider's reasoning through a client, in the opaque field of the client's API."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass, field

from connectors.json import Json, decode, deeper_than, encode
from connectors.models.crossing import ANTHROPIC_STATE, RESPONSES_STATE, malformed
from connectors.models.fragments import merge
from proxy.core.ids import reply_id, turn_id_in

#: The chat fields in which providers give reasoning as text, and as state.
_TEXT = ("reasoning_content", "reasoning", "reasoning_text")
_OWN_STATE = (ANTHROPIC_STATE, RESPONSES_STATE)
_STATE = (*_OWN_STATE, "reasoning_details", "thinking_blocks", "reasoning_opaque", "extra_content")
_PREFIX = "sealed-"
_MAX_DEPTH = 32


@dataclass(slots=True)
class Thought:
    """One unbroken run of reasoning."""

    pieces: list[str] = field(default_factory=list)
    _states: list[Json] = field(default_factory=list)
    _text_fields: set[str] = field(default_factory=set)

    @staticmethod
    def is_in(fields: Json) -> bool:
        return not (fields.keys().isdisjoint(_TEXT) and fields.keys().isdisjoint(_STATE))

    def add(self, fields: Json) -> str:
        """Take a delta's fields, and give their text. Some providers send it under two names."""
        if state := {name: fields[name] for name in _STATE if name in fields}:
            self._states.append(state)
        names = [name for name in _TEXT if type(fields.get(name)) is str]
        self._text_fields.update(names)
        self.pieces.append(fields[names[0]] if names else "")
        return self.pieces[-1]

    def sealed(self, turn_id: str) -> str:
        """The turn's id and the state. The text, which the client has, is marked by a null."""
        state = merge(self._states)
        if state.keys().isdisjoint(_OWN_STATE):
            state = state | dict.fromkeys(sorted(self._text_fields))
        return f"{reply_id(_PREFIX, turn_id)}.{urlsafe_b64encode(encode(state)).decode()}"


def is_sealed(value: object) -> bool:
    return type(value) is str and value.startswith(_PREFIX) and bool(turn_id_in(value))


def unseal(sealed: str, text: str, where: str) -> Json:
    """The fields of a chat message, with its `id`."""
    id, _, encoded = sealed.partition(".")
    try:
        state = decode(urlsafe_b64decode(encoded))
    except ValueError:
        state = None
    if type(state) is not dict or deeper_than(state, _MAX_DEPTH):
        raise malformed(where, "sent back as it was given")
    texts = {name: text for name in _TEXT if name in state}
    return {"id": id, **texts, **{name: state[name] for name in _STATE if name in state}}


def joined(thoughts: list[Json]) -> Json:
    """The fields of all the thoughts of one message."""
    fields: Json = {}
    for name in (*_TEXT, *_STATE, "id"):
        if values := [thought[name] for thought in thoughts if name in thought]:
            if name in _TEXT:
                fields[name] = "".join(values)
            elif all(type(value) is list for value in values):
                fields[name] = [entry for value in values for entry in value]
            else:
                fields[name] = values[-1]
    return fields
