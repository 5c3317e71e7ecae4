"""Assembles a step's calls from fragments, however a provider numbers and splits them."""

from dataclasses import dataclass, field
from typing import Any

from connectors.json import Json, decode, dumps
from connectors.models.ids import new_call_id
from connectors.toolset import Call


@dataclass(slots=True)
class _Draft:
    type: str
    #: The provider's id, which may be empty or another call's too.
    given_id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    state: Json = field(default_factory=dict)
    #: Both set when the call is first handed on.
    id: str = ""
    place: int = 0
    pieces_sent: int = 0
    #: Whether each piece begins with the one before, as when a provider sends the sum so far.
    may_be_sums: bool = False

    def add_piece(self, piece: str) -> None:
        if len(self.pieces) == 1 or self.may_be_sums:
            last = self.pieces[-1]
            # After a whole object, it is a second one.
            goes_on = self.may_be_sums or (last.startswith("{") and not is_object(last))
            self.may_be_sums = self.type == "function" and piece.startswith(last) and goes_on
        self.pieces.append(piece)

    @property
    def arguments(self) -> str:
        """Pieces of `{"a":{"a":1}}` can look like sums too, but they add up to an object."""
        joined = "".join(self.pieces)
        return self.pieces[-1] if self.may_be_sums and not is_object(joined) else joined

    @property
    def can_stream(self) -> bool:
        """Whether its name is whole, and its arguments will need no repair."""
        begun = self.pieces and (self.type == "custom" or self.pieces[0].startswith("{"))
        return bool(begun and self.name)

    @property
    def is_whole(self) -> bool:
        closed = bool(self.pieces) and self.pieces[-1].rstrip().endswith("}")
        return closed and is_object(self.arguments)


class Calls:
    """Takes fragments through `add`, hands pieces on through `news`, and ends with `finish`."""

    def __init__(self) -> None:
        self._drafts: list[_Draft] = []
        self._by_index: dict[int, _Draft] = {}
        self._by_id: dict[str, _Draft] = {}
        self._grown: dict[int, _Draft] = {}
        self._ids_sent: set[str] = set()

    def add(
        self,
        index: int | None,
        id: str | None = None,
        name: str = "",
        arguments: Any = None,
        *,
        type: str = "function",
        state: Json | None = None,
        separate: bool = False,
    ) -> None:
        """`state` holds the call's other fields. A `separate` call continues no other."""
        if not isinstance(arguments, str):
            arguments = dumps(arguments) if arguments else ""
        draft = None if separate else self._addressed(index, id or "", name, arguments)
        if draft is None or _starts_another(draft, index, id, name, arguments):
            draft = _Draft(type)
            self._drafts.append(draft)
        if index is not None:
            self._by_index[index] = draft
        if id and not draft.given_id:
            draft.given_id = id
            self._by_id.setdefault(id, draft)
        # A name comes once, again and again, in pieces, or as the sum of its pieces so far.
        draft.name = name if name.startswith(draft.name) else draft.name + name
        if arguments := arguments if draft.pieces or type == "custom" else arguments.lstrip():
            draft.add_piece(arguments)
            if draft.id:
                self._grown[draft.place] = draft
        if state:
            draft.state |= state

    def news(self, *, ended: bool = False) -> list[tuple[int, Call]]:
        """Each call's place and what it has gained. Calls begin in order, as SDKs expect."""
        for place in range(len(self._ids_sent), len(self._drafts)):
            draft = self._drafts[place]
            usable = draft.given_id and draft.given_id not in self._ids_sent
            if not (ended or (usable and draft.can_stream)):
                break
            draft.id, draft.place = draft.given_id if usable else new_call_id(), place
            self._ids_sent.add(draft.id)
            self._grown[place] = draft
        news = []
        for place, draft in self._grown.items():
            certain = 1 if draft.may_be_sums else len(draft.pieces)
            gained = "".join(draft.pieces[draft.pieces_sent : certain])
            if gained or not draft.pieces_sent:
                news.append((place, Call(draft.id, draft.name, gained, draft.type)))
            draft.pieces_sent = certain
        self._grown.clear()
        return news

    def finish(self, *, cut_off: bool = False) -> list[tuple[int, Call]]:
        """The last news. Arguments that were `cut_off` before they began are left unfinished."""
        self._drafts = [d for d in self._drafts if (d.name or d.pieces) and not self._is_echo(d)]
        for draft in self._drafts:
            draft.name = draft.name or "unnamed"
            if draft.may_be_sums:
                first = draft.pieces[0]
                draft.pieces, draft.may_be_sums = [first, draft.arguments[len(first) :]], False
                if draft.id:
                    self._grown[draft.place] = draft
            if cut_off and not draft.pieces and draft is self._drafts[-1]:
                draft.pieces = ["{"] if draft.type == "function" else []
            elif draft.type == "function" and not draft.id:
                draft.pieces = [_repaired(draft.arguments)]
        return self.news(ended=True)

    def whole(self) -> list[Call]:
        return [Call(draft.id, draft.name, draft.arguments, draft.type) for draft in self._drafts]

    def for_replay(self) -> list[Json]:
        """As `tool_calls`. Providers refuse a history whose arguments are not a JSON object."""
        replayed = []
        for draft in self._drafts:
            text = draft.arguments
            text = text if draft.type == "custom" or is_object(text) else "{}"
            replayed.append(draft.state | Call(draft.id, draft.name, text, draft.type).as_chat())
        return replayed

    def _is_echo(self, draft: _Draft) -> bool:
        """Some providers send a call again under the same id. It must not run twice."""
        first = self._by_id.get(draft.given_id, draft)
        same = first is not draft and first.name == draft.name
        return same and _meaning(first.arguments) == _meaning(draft.arguments)

    def _addressed(self, index: int | None, id: str, name: str, arguments: str) -> _Draft | None:
        """The call that a fragment points to. It may still start another."""
        last = self._drafts[-1] if self._drafts else None
        draft = last if index is None else self._by_index.get(index)
        if draft and id in ("", draft.given_id):
            return draft
        if named := self._by_id.get(id):
            fills_it = arguments and name == named.name and not named.pieces
            if index is None or not name or fills_it:
                return named
        if not draft and not id and not name and last and not last.is_whole:
            return last  # This provider counts fragments, not calls.
        return draft


def _starts_another(
    draft: _Draft, index: int | None, id: str | None, name: str, arguments: str
) -> bool:
    if not name or not draft.name:
        return False
    opens = arguments.lstrip().startswith("{")
    # An empty id, where nothing else tells calls apart, stands for a new one.
    if (id and id != draft.given_id) if draft.given_id else (id == "" and index is None):
        # Unless this provider repeats the name, and mints an id, for every fragment.
        return (
            name != draft.name or not arguments or opens or draft.type == "custom" or draft.is_whole
        )
    return (opens or name != draft.name) and draft.is_whole


def is_object(text: str) -> bool:
    return isinstance(_meaning(text), dict)


def _meaning(arguments: str) -> object:
    try:
        return decode(arguments)
    except ValueError:
        return arguments


def _repaired(arguments: str) -> str:
    """Only where the meaning is certain: no arguments, or an object that was encoded twice."""
    if arguments.startswith("{"):
        return arguments
    inner = _meaning(arguments)
    if inner in ("", None):
        return "{}"
    return inner if isinstance(inner, str) and is_object(inner) else arguments
