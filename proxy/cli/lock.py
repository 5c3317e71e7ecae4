"""`toolweave lock`, and how a source differs from its lock."""

import json
from collections.abc import Iterator
from difflib import unified_diff

from connectors.json import Json
from proxy.cli import terminal
from proxy.cli.local import connected
from proxy.config.lock import lock_path, write_lock
from proxy.config.schema import Config
from proxy.core.feed import Feed


async def run_lock(config: Config) -> int:
    async with connected(config, stored=False) as deployment:
        feeds = list(deployment.feeds.values())
    lock = {}
    for feed in feeds:
        if feed.listing:
            lock[feed.name] = {tool["name"]: tool for tool in feed.listing.tools}
        elif getattr(feed.settings, "forward_headers", None):
            terminal.warning(f"Source `{feed.name}` lists only for its callers, and is not locked.")
        else:
            # Leaving it out would silently unlock it.
            terminal.problem(f"Source `{feed.name}` is unavailable: {feed.error}")
            terminal.problem("Nothing was written.")
            return 1
    write_lock(config, lock)
    tools = terminal.count(sum(map(len, lock.values())), "tool")
    done = f"Locked {tools} of {terminal.count(len(lock), 'source')} in {lock_path(config)}."
    terminal.out.print(terminal.plain(done), soft_wrap=True)
    return 0


def lock_differences(feed: Feed) -> Iterator[str]:
    if feed.locked is None or feed.listing is None:
        return
    listed = {tool["name"]: tool for tool in feed.listing.tools}
    for name in sorted(listed.keys() | feed.locked.keys()):
        before, now = feed.locked.get(name), listed.get(name)
        if before != now:
            change = "is new" if before is None else "is gone" if now is None else "has changed"
            diff = unified_diff(_lines(before), _lines(now), "locked", "listed", lineterm="", n=2)
            fix = "If that is right, run `toolweave lock`."
            yield "\n".join([f"Source `{feed.name}`: tool `{name}` {change}. {fix}", *diff])


def _lines(tool: Json | None) -> list[str]:
    return json.dumps(tool, indent=2, sort_keys=True).splitlines() if tool else []
