"""Measures how many of the tools that tasks need are found by tool search.

python -m benchmarks.quality.tool_search CATALOG.json TASKS.json [--base-url URL --model NAME]

The catalog maps each server's name to its MCP tool definitions. Each task has `steps` and the
names of the `tools` that it needs. Each step is one search.
"""

import asyncio
import sys
from contextlib import aclosing
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Annotated

import typer

from connectors.http import Http
from connectors.json import Json, decode, encode
from connectors.models.embeddings import Embeddings
from connectors.models.settings import ProviderSettings
from connectors.schema import as_parameters
from connectors.tools.added import unbound
from connectors.tools.search import ranking
from connectors.tools.search.ranking import Ranking
from connectors.tools.search.toolset import RESULTS, Shelf
from connectors.toolset import Catalog, Tool
from proxy.config.schema import Limits
from proxy.core.names import accepted_name

File = Annotated[Path, typer.Argument(exists=True, dir_okay=False)]


def main(
    catalog: File,
    tasks: File,
    base_url: Annotated[str | None, typer.Option(help="A provider of embeddings.")] = None,
    model: str = "all-MiniLM-L6-v2",
) -> None:
    # Real servers' names collide, so each gets a prefix, as it would in a gateway.
    tools = Catalog(
        Tool(
            accepted_name(f"{server}_{spec['name']}"),
            server,
            spec,
            as_parameters(spec["inputSchema"]),
            unbound,
        )
        for server, specs in decode(catalog.read_bytes()).items()
        for spec in specs
    )
    # A search that fell back to words alone would spoil the figure.
    ranking.log.addFilter(lambda warning: sys.exit(warning.getMessage()))
    ranking.EMBEDDING_SECONDS = 600
    asyncio.run(measure(tools, decode(tasks.read_bytes()), base_url, model))


async def measure(tools: Catalog, tasks: list[Json], base_url: str | None, model: str) -> None:
    async with aclosing(Http(Limits().max_upstream_bytes)) as http:
        embeddings = None
        if base_url:
            embeddings = Embeddings("embeddings", ProviderSettings(base_url=base_url), http, model)
        shelf = Shelf.of(tools, lambda _: False, partial(Ranking, embeddings=embeddings))
        counts = []
        for task in tasks:
            results = [await shelf.ranking.best(step, RESULTS) for step in task["steps"]]
            needed = set(task["tools"])
            found = {tool.own_name for result in results for tool in result}
            counts.append((len(needed & found), len(needed)))
    found, needed = map(sum, zip(*counts, strict=True))
    sent, whole = (len(encode([tool.as_chat() for tool in each])) for each in (shelf.shown, tools))
    print(f"first step: {sent:,} of {whole:,} bytes ({sent / whole:.2%}), {len(tools)} tools")
    print(f"recall: {found / needed:.3f} ({found} of {needed} needed tools)")
    print(f"mean recall of {len(tasks)} tasks: {mean(a / b for a, b in counts):.3f}")


if __name__ == "__main__":
    typer.run(main)
