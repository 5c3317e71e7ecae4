"""Puts together the values that a stream sends in pieces."""

from collections.abc import Sequence
from typing import Any

from connectors.json import Json

#: Strings under these names grow. Any other, such as an `id`, is repeated or sent once.
_GROWING = frozenset(
    {"reasoning", "reasoning_content", "reasoning_text", "thinking", "summary", "signature"}
    | {"text", "refusal", "arguments", "data", "transcript"}
)
#: Lists under these names hold blocks that themselves come in pieces.
_BLOCKS = frozenset(("reasoning_details", "thinking", "thinking_blocks"))
_TEXT_BLOCKS = ("text", "thinking", "reasoning.text", "reasoning.summary")


def merge(fragments: Sequence[Json]) -> Json:
    if len(fragments) < 2:
        return fragments[0] if fragments else {}
    pieces: dict[str, list[Any]] = {}
    for fragment in fragments:
        for name, value in fragment.items():
            pieces.setdefault(name, []).append(value)
    return {name: _joined(name, values) for name, values in pieces.items()}


def merge_blocks(blocks: Sequence[Any]) -> list[Json]:
    """A block goes on from the latest of its `index`, or else from the one just before it."""
    groups: list[list[Json]] = []
    latest: dict[tuple[str, str], list[Json]] = {}
    for block in blocks:
        if not isinstance(block, dict):
            continue
        key = (str(block.get("type")), str(block.get("index")))
        group = latest.get(key)
        if group and (group is groups[-1] or "index" in block) and _continues(group, block):
            group.append(block)
        else:
            latest[key] = [block]
            groups.append(latest[key])
    return [merge(group) for group in groups]


def _continues(group: list[Json], block: Json) -> bool:
    ids = group[0].get("id"), block.get("id")
    if all(ids) and ids[0] != ids[1]:
        return False
    says_more = block.get("text") or block.get("thinking")
    if signature := group[-1].get("signature"):  # It seals the text before it.
        return not says_more or signature == block.get("signature")
    return "index" in block or block.get("type") in _TEXT_BLOCKS


def _joined(name: str, values: list[Any]) -> Any:
    last = next((value for value in reversed(values) if value), values[-1])
    alike = [value for value in values if type(value) is type(last)]
    if isinstance(last, dict):
        return merge(alike)
    if isinstance(last, list):
        items = [item for value in alike for item in value]
        return merge_blocks(items) if name in _BLOCKS else items
    if isinstance(last, str) and name in _GROWING:
        return "".join(dict.fromkeys(alike) if name == "signature" else alike)
    return last
