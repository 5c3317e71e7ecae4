"""`remember`, `recall` and `forget`."""

import asyncio
from datetime import UTC, datetime
from hashlib import sha256
from typing import Protocol

from connectors.json import Json, decode, dumps, encode
from connectors.result import Result
from connectors.source import Caller
from connectors.tools.added import definition, hosted_tool
from connectors.tools.search.index import TextIndex, terms_of
from connectors.toolset import Tool

MAX_NOTES, MAX_NOTE_CHARS = 200, 2000


class Notebook(Protocol):
    """The notes of the caller's key and user, by id."""

    async def read(self, caller: Caller) -> dict[str, bytes]: ...

    async def write(self, caller: Caller, id: str, note: bytes) -> None: ...

    async def erase(self, caller: Caller, id: str) -> None: ...


def note_tools(notebook: Notebook) -> tuple[Tool, ...]:
    async def remember(arguments: Json, caller: Caller) -> Result:
        text, held = arguments["text"].strip(), await notebook.read(caller)
        id = sha256(text.encode()).hexdigest()[:10]  # The same text twice is one note.
        if len(held) >= MAX_NOTES and id not in held:
            return Result.error(f"There are {MAX_NOTES} notes already. `forget` one first.")
        saved = datetime.now(UTC).isoformat(timespec="milliseconds")
        await notebook.write(caller, id, encode({"id": id, "text": text, "saved": saved}))
        return Result.of(dumps({"id": id}))

    async def recall(arguments: Json, caller: Caller) -> Result:
        notes = list(map(decode, (await notebook.read(caller)).values()))
        notes.sort(key=lambda note: note["saved"], reverse=True)
        if notes and (query := arguments.get("query")):
            # A note may put it in other words, so no match is no reason to show nothing.
            notes = await asyncio.to_thread(_matching, notes, query) or notes
        return Result.of(dumps(notes))

    async def forget(arguments: Json, caller: Caller) -> Result:
        if arguments["id"] not in await notebook.read(caller):
            return Result.error("No note has this id. `recall` shows the ids.")
        await notebook.erase(caller, arguments["id"])
        return Result.of("Forgotten.")

    text = {"type": "string", "pattern": r"\S", "maxLength": MAX_NOTE_CHARS}
    saves = definition(
        "remember",
        "Save a note about this user, for later conversations.",
        {"text": text | {"description": "One fact that makes sense on its own."}},
        read_only=False,
    )
    reads = definition(
        "recall",
        "Read the notes saved about this user.",
        {"query": "Words to look for. Leave it out to get every note, newest first."},
        optional=["query"],
    )
    deletes = definition(
        "forget", "Delete a saved note.", {"id": "Its id, from `recall`."}, read_only=False
    )
    pairs = ((saves, remember), (reads, recall), (deletes, forget))
    return tuple(hosted_tool("builtins", spec, run) for spec, run in pairs)


def _matching(notes: list[Json], query: str) -> list[Json]:
    index = TextIndex((1,), ([note["text"]] for note in notes))
    return [notes[row] for row in index.best(terms_of(query), MAX_NOTES)]
