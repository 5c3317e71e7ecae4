"""Scores a real model on the same prompts with native tool calling and with the interpreter.

python -m benchmarks.quality.interpreter BASE_URL MODEL [PROMPTS.yaml]
"""

import asyncio
import re
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
import yaml

from connectors.json import Json
from proxy.cli.conversation import Conversation
from proxy.cli.local import connected
from proxy.config.loading import build_config
from proxy.core.events import Finished

HERE = Path(__file__).parent
HANDLERS = ("native", "react.v1.selfcall")
MAX_TURNS = 3


def main(
    base_url: str,
    model: str,
    prompts: Annotated[Path, typer.Argument(exists=True)] = HERE / "prompts.yaml",
    handler: Annotated[list[str] | None, typer.Option(help="By default, both.")] = None,
) -> None:
    suite = yaml.safe_load(prompts.read_text(encoding="utf-8"))
    for each in handler or HANDLERS:
        asyncio.run(score(base_url, model, each, suite))


async def score(base_url: str, model: str, handler: str, suite: Json) -> None:
    gateway = {
        "model": f"@real/{model}",
        "sources": ["handbook"],
        "builtin_tools": ["DateTime", "Code"],
        "max_steps": 3,
        "parameters": {"knownToolHandlerName": handler, "temperature": 0, "max_tokens": 120},
    }
    config = {
        "providers": {"real": {"base_url": base_url}},
        "sources": {"handbook": {"documents": str(HERE.parents[1] / "config" / "handbook")}},
        "gateways": {"test": gateway},
    }
    total: Counter[str] = Counter()
    async with connected(build_config(config), stored=False) as deployment:
        for case in suite["cases"]:
            conversation = Conversation(deployment, {"model": "test", "tools": suite["tools"]})
            calls, answer, tokens = await converse(conversation, case["prompt"], suite["results"])
            right_call = re.search(case.get("call", "^$"), calls[0] if calls else "", re.I | re.S)
            right_answer = re.search(time.strftime(case["answer"], time.gmtime()), answer, re.I)
            marks = {"call": bool(right_call), "answer": bool(right_answer)}
            total.update(marks | {"both": all(marks.values()), "tokens": tokens})
            print(f"{marks} {case['prompt']!r} -> {calls} {answer[:100]!r}", flush=True)
    print(f"{handler}, of {len(suite['cases'])}: {dict(total)}", flush=True)


async def converse(
    conversation: Conversation, prompt: str, results: Json
) -> tuple[list[str], str, int]:
    """Each call as `name arguments`, the last answer, and the tokens used."""
    messages, calls, tokens = [{"role": "user", "content": prompt}], [], 0
    for _ in range(MAX_TURNS):
        (end,) = [e async for e in conversation.send(messages) if isinstance(e, Finished)]
        answer = end.answers[0]
        made = [*(each.call for each in end.server_calls), *answer.calls]
        calls += [f"{call.name} {call.arguments}" for call in made]
        tokens += (end.usage or {}).get("total_tokens", 0)
        messages = [
            {"role": "tool", "tool_call_id": call.id, "content": results.get(call.name, "")}
            for call in answer.calls
        ]
        if not messages:
            break
    return calls, answer.text, tokens


if __name__ == "__main__":
    typer.run(main)
