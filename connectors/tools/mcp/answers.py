"""Reads what servers answer. Only what the proxy needs is checked; the rest passes through."""

from collections.abc import Awaitable, Callable

from connectors.http import TooLargeError
from connectors.json import Json, dumps, encode
from connectors.result import Result, cut
from connectors.source import RefusedError
from connectors.tools.mcp.failure import Failure

#: Where each list's entries are.
LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
MAX_PAGES = 1000
METHOD_NOT_FOUND = -32601


async def read_list(
    method: str, fetch: Callable[[Json], Awaitable[Json]], max_bytes: int
) -> tuple[list[object], float | None]:
    """Every entry, once, and the shortest time in seconds that any page may be kept."""
    entries: dict[bytes, object] = {}
    cursors: set[str] = set()
    params: Json = {}
    lifetimes, size = [], 0
    while len(cursors) < MAX_PAGES:
        try:
            page = await fetch(params)
        except RefusedError as error:
            if error.code == METHOD_NOT_FOUND and not cursors:
                return [], None
            raise
        listed = page.get(LISTS[method], False)
        if not isinstance(listed, list | None):  # Go servers write an empty list as null.
            raise Failure(f"its answer to `{method}` has no list in it")
        new = {key: entry for entry in listed or () if (key := encode(entry)) not in entries}
        entries |= new
        if (size := size + sum(map(len, new))) > max_bytes:
            raise Failure(str(TooLargeError(max_bytes)))
        if isinstance(ttl := page.get("ttlMs"), int | float) and ttl > 0:
            lifetimes.append(ttl / 1000)
        cursor = page.get("nextCursor")
        if not isinstance(cursor, str) or cursor in cursors or (listed and not new):
            return list(entries.values()), min(lifetimes, default=None)
        cursors.add(cursor)
        params = {"cursor": cursor}
    raise Failure(f"its list has more than {MAX_PAGES:,} pages")


def as_result(answer: Json, unanswered: str | None) -> Result:
    content = answer.get("content") or []
    blocks = [_block(block) for block in (content if isinstance(content, list) else [content])]
    if unanswered is not None:
        note = f"the tool asked the user for input, which cannot be given here: {unanswered}"
        blocks.insert(0, _block(cut(note, 2000)))
    elif answer.get("resultType") not in (None, "complete"):
        raise Failure("its answer is of a kind that we did not ask for")
    meta = answer.get("_meta")
    return Result(
        blocks,
        answer.get("structuredContent"),
        unanswered is not None or answer.get("isError") is True,
        meta if isinstance(meta, dict) else None,
    )


def _block(block: object) -> Json:
    match block:
        case dict({"type": "text", "text": str()}):
            return block
        case {"type": "text", "text": value} | {"text": value}:
            block = "" if value is None else value
        case dict({"type": str()}):
            return block
    return {"type": "text", "text": block if isinstance(block, str) else dumps(block)}


def read_questions(answer: Json) -> tuple[Json, str | None]:
    questions, state = answer.get("inputRequests") or {}, answer.get("requestState")
    if not isinstance(questions, dict) or not isinstance(state, str | None):
        raise Failure("its request for input is malformed")
    for question in questions.values():
        match question:
            case {"method": "elicitation/create", "params": {"message": str()}}:
                continue
        raise Failure("it asked for sampling or roots, which Toolweave does not offer")
    return questions, state


def continued(params: Json, answers: Json | None, state: str | None) -> Json:
    """The parameters of a request's next round."""
    added = {"inputResponses": answers, "requestState": state}
    return params | {name: value for name, value in added.items() if value is not None}
