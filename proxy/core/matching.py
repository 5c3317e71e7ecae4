"""Finds the stored turn behind each assistant message of a history."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from connectors.json import Json
from proxy.core.ids import turn_id_in
from proxy.core.marks import message_mark, trails
from proxy.core.storage import Scope, StoredTurn, Turns


class StoredStep(msgspec.Struct):
    #: The assistant message as the provider sent it.
    message: Json
    #: The tool messages of its server-side calls.
    results: list[Json]


class HandedCall(msgspec.Struct, omit_defaults=True):
    """A call of the last step that went to the client."""

    provider_id: str
    #: Of the call as the client saw it, to tell whether it was edited.
    mark: str
    #: The tool's source, if the client was asked to approve the call rather than run it.
    approval: str | None = None


class TurnBody(msgspec.Struct, omit_defaults=True):
    """What is stored of a turn. Its fields are a format: later versions must read them."""

    #: A mark of the message that the turn answered.
    prompt: str
    #: The latest turn that was matched in its history.
    parent: str | None = None
    #: Empty for a turn that hid nothing, and is stored only to keep equal messages apart.
    steps: list[StoredStep] = []
    #: A mark of the text that the client saw.
    text: str = ""
    #: By the id that the client saw.
    handed: dict[str, HandedCall] = {}
    #: The toolset's.
    state: Json = {}


_decode_body = msgspec.json.Decoder(TurnBody).decode


@dataclass(slots=True)
class Match:
    turn: StoredTurn
    body: TurnBody


async def match_turns(
    turns: Turns, scope: Scope, messages: list[Json], token: str | None
) -> dict[int, Match]:
    """Matches by the index of their message, in order. A turn matches one message at most."""
    by_id: dict[str, int] = {}
    anonymous: list[int] = []
    for index, message in enumerate(messages):
        if message["role"] == "assistant":
            if turn_id := _turn_id(message):
                by_id[turn_id] = index
            else:
                anonymous.append(index)
    by_trail: dict[str, int] = {}
    if anonymous and scope.user and not token:
        all_trails = list(trails(messages[: anonymous[-1] + 1]))
        by_trail = {all_trails[index]: index for index in anonymous}

    matches: dict[int, Match] = {}
    if by_id or by_trail:
        found = await turns.find(scope, ids=by_id.keys(), trails=by_trail.keys())
        for turn in sorted(found, key=lambda turn: turn.created):
            index = by_id[turn.id] if turn.id in by_id else by_trail[turn.trail or ""]
            matches[index] = Match(turn, _decode_body(turn.body))

    conversation = token or (matches[max(matches)].turn.conversation if matches else None)
    marks = {i: message_mark(messages[i]) for i in anonymous if conversation and i not in matches}
    if marks:
        found = await turns.find(scope, conversation=conversation, marks=set(marks.values()))
        matches = dict(_align(messages, marks, matches, found, strict=not token))
    return dict(sorted(matches.items()))


def _turn_id(message: Json) -> str | None:
    for call in message.get("tool_calls") or ():
        if turn_id := turn_id_in(call["id"]):
            return turn_id
    return turn_id_in(message.get("id"))


def _align(
    messages: list[Json],
    marks: dict[int, str],
    known: dict[int, Match],
    found: list[StoredTurn],
    strict: bool,
) -> Iterator[tuple[int, Match]]:
    """Pair messages with the turns that share their mark, from the end.

    Among equals, a message takes the turn that the next match was built on; else the latest that
    answered the same prompt; else, unless the token is only inherited (`strict`), the latest.
    """
    taken = {match.turn.id for match in known.values()}
    by_id: dict[str | None, Match] = {}
    stacks: defaultdict[tuple[str, str | None], list[Match]] = defaultdict(list)
    for turn in sorted(found, key=lambda turn: turn.created):
        match = by_id[turn.id] = Match(turn, _decode_body(turn.body))
        stacks[turn.mark, match.body.prompt].append(match)
        stacks[turn.mark, None].append(match)

    later: Match | None = None

    def latest(mark: str, prompt: str | None) -> Match | None:
        stack = stacks[mark, prompt]
        while stack and (
            stack[-1].turn.id in taken or (later and stack[-1].turn.created > later.turn.created)
        ):
            stack.pop()
        return stack[-1] if stack else None

    for index in sorted(marks.keys() | known.keys(), reverse=True):
        chosen = known.get(index)
        if chosen is None and stacks[marks[index], None]:
            mark, prompt = marks[index], message_mark(messages[index - 1]) if index else ""
            parent = by_id.get(later.body.parent) if later else None
            if parent and parent.turn.mark == mark and parent.turn.id not in taken:
                chosen = parent if not strict or parent.body.prompt == prompt else None
            chosen = chosen or latest(mark, prompt) or (None if strict else latest(mark, None))
        if chosen:
            taken.add(chosen.turn.id)
            yield index, (later := chosen)
