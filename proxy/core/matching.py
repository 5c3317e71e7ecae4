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
    #: A digest of its whole history, if its request had a token.
    history: str | None = None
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
    return turn_id_in(message["id"]) if "id" in message else None


def _align(
    messages: list[Json],
    marks: dict[int, str],
    known: dict[int, Match],
    found: list[StoredTurn],
    strict: bool,
) -> Iterator[tuple[int, Match]]:
    """Pair messages with the turns that share their mark, from the end."""
    candidates = _Candidates(found, taken={match.turn.id for match in known.values()})
    histories = _telling_histories(messages) if candidates.has_equals else {}
    for index in sorted(marks.keys() | known.keys(), reverse=True):
        chosen = known.get(index)
        if chosen is None and candidates.has(marks[index]):
            prompt = message_mark(messages[index - 1]) if index else ""
            chosen = candidates.best(marks[index], histories.get(index), prompt, strict)
        if chosen:
            candidates.take(chosen)
            yield index, chosen


def _telling_histories(messages: list[Json]) -> dict[int, str]:
    """The digest of what comes before each message.

    A history that only repeats one exchange looks the same with its start cut off, so it tells
    nothing.
    """
    last = max(index for index, message in enumerate(messages) if message["role"] == "assistant")
    spoken = (m for m in messages[: last + 1] if m["role"] not in ("system", "developer"))
    is_telling = len(set(map(message_mark, spoken))) > 2
    return dict(enumerate(trails(messages[:last]), 1)) if is_telling else {}


class _Candidates:
    """A conversation's turns, handed out from the latest back."""

    def __init__(self, found: list[StoredTurn], taken: set[str]) -> None:
        self._taken = taken
        self._later: Match | None = None
        # Of answers regenerated from the same history, only the latest stays.
        self._by_history: dict[tuple[str, str | None], Match] = {}
        for turn in sorted(found, key=lambda turn: turn.created):
            match = Match(turn, _decode_body(turn.body))
            self._by_history[turn.mark, match.body.history or turn.id] = match
        self._by_id: dict[str | None, Match] = {}
        self._stacks: defaultdict[tuple[str, str | None], list[Match]] = defaultdict(list)
        for match in sorted(self._by_history.values(), key=lambda match: match.turn.created):
            self._by_id[match.turn.id] = match
            self._stacks[match.turn.mark, match.body.prompt].append(match)
            self._stacks[match.turn.mark, None].append(match)
        self.has_equals = len({turn.mark for turn in found}) < len(self._by_id)

    def has(self, mark: str) -> bool:
        return (mark, None) in self._stacks

    def best(self, mark: str, history: str | None, prompt: str, strict: bool) -> Match | None:
        """Under a token that was only inherited (`strict`), the prompt must be the same too."""
        same_history = self._by_history.get((mark, history))
        built_on = self._by_id.get(self._later.body.parent) if self._later else None
        for match in (same_history, built_on, self._latest(mark, prompt), self._latest(mark, None)):
            is_free = match and match.turn.mark == mark and match.turn.id not in self._taken
            if match and is_free and (match.body.prompt == prompt or not strict):
                return match
        return None

    def take(self, match: Match) -> None:
        self._taken.add(match.turn.id)
        self._later = match

    def _latest(self, mark: str, prompt: str | None) -> Match | None:
        stack, later = self._stacks[mark, prompt], self._later
        while stack and later and stack[-1].turn.created >= later.turn.created:
            stack.pop()
        return stack[-1] if stack else None
