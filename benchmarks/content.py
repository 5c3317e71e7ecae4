"""Text, tools and results that look like real ones, and are the same on every run."""

import json
import random
from functools import cache

from benchmarks.workloads import Json

_VERBS = ["get", "list", "create", "update", "cancel", "export", "archive", "approve"]
_NOUNS = ["order", "invoice", "customer", "shipment", "refund", "coupon", "review", "supplier"]
_FILLER = "the a of to and in for is that with on as it be this from by when each not"
# JSON escapes and characters beyond ASCII take parsers off their fastest path, as real text does.
_WORDS = [*_FILLER.split() * 4, *_VERBS, *_NOUNS, "café", '"urgent"', "done.\n", "—", "42"]


def prose(size: int, seed: int = 0) -> str:
    return " ".join(random.Random(seed).choices(_WORDS, k=size // 3))[:size]


@cache
def answer(words: int) -> list[str]:
    """The model's answer, in chunks."""
    chosen = random.Random(0).choices(_FILLER.split(), k=words - 1)
    return [f"{word} " for word in chosen] + ["answer-$ticket"]


@cache
def tools(count: int) -> list[Json]:
    """MCP definitions of about 700 bytes each. The first is `get_order`."""
    names = [(verb, noun) for noun in _NOUNS for verb in _VERBS]
    return [_tool(*names[i % len(names)], i // len(names), i) for i in range(count)]


def _tool(verb: str, noun: str, edition: int, seed: int) -> Json:
    properties = {
        "id": {"type": "string", "description": f"The id of the {noun}."},
        "status": {"type": "string", "enum": ["open", "paid", "closed"]},
        "limit": {"type": "integer", "minimum": 1, "description": prose(60, seed)},
        "tags": {"type": "array", "items": {"type": "string"}, "description": prose(80, seed + 1)},
    }
    summary = f"{verb.title()} the {noun} in region {edition}" if seed else "Get an order by its id"
    return {
        "name": f"{verb}_{noun}_{edition}" if edition else f"{verb}_{noun}",
        "description": f"{summary}. {prose(160, seed + 2)}",
        "inputSchema": {"type": "object", "properties": properties, "required": ["id"]},
    }


@cache
def result(size: int) -> str:
    """A tool's result: JSON text of about `size` bytes."""
    rows = [{"item": i, "price": 9.5, "note": prose(60, i)} for i in range(size // 100)]
    return json.dumps({"receipt": "receipt-$ticket", "rows": rows}, ensure_ascii=False)


@cache
def page(size: int) -> str:
    section = f'<h2>Terms</h2><p>{prose(400)} <a href="/more">More</a></p><ul><li>One</li></ul>'
    return f"<html><body><h1>receipt-$ticket</h1>{section * (size // len(section))}</body></html>"


def skill(number: int) -> str:
    description = json.dumps(prose(150, number))
    head = f"---\nname: skill-{number}\ndescription: {description}\n---\n"
    return f"{head}Step one: {prose(4000, number)}\n"


def document(number: int) -> str:
    topic = "Zeppelin refunds" if number == 0 else f"Topic {number}"
    return "\n\n".join([f"# {topic}", *(prose(600, number * 8 + i) for i in range(8))])
