"""`toolweave check`."""

from proxy.cli import terminal
from proxy.cli.local import connected
from proxy.cli.lock import lock_differences
from proxy.config.schema import Config
from proxy.core.feed import Feed
from proxy.core.storage import StoreError
from proxy.live import with_stored_entries


async def run_check(config: Config) -> int:
    problems, warnings = list[str](), list[str]()
    try:
        composition = await with_stored_entries(config)
        config, warnings = composition.config, composition.notices()
    except StoreError as error:
        warnings.append(f"Only the file was checked, not what admins have stored. {error}")
    async with connected(config, stored=False) as deployment:
        feeds = list(deployment.feeds.values())
        for feed in feeds:
            warnings += [f"Source `{feed.name}`: {warning}" for warning in feed.warnings]
            if feed.error:
                # Such a source answers only callers who bring their own credentials.
                is_per_caller = getattr(feed.settings, "forward_headers", None)
                found = warnings if is_per_caller else problems
                found.append(f"Source `{feed.name}` is unavailable: {feed.error}")
            problems += lock_differences(feed)
        rows: list[list[object]] = []
        for name in config.gateways:
            gateway = deployment.gateways[name]
            namespace = await gateway.namespace()
            own = [conflict.message for conflict in namespace.conflicts]
            own += gateway.problems
            problems += [f"Gateway `{name}`: {problem}" for problem in own]
            if gateway.tool_handler == "react.v1.selfcall":
                warnings.append(
                    f"Gateway `{name}`: `react.v1.selfcall` costs a model call per step, and is "
                    "deprecated for models that can call tools. If yours can, use `native`."
                )
            model = gateway.settings.model or "(MCP only)"
            rows.append([name, _state(not own), model, len(namespace.catalog)])

    if feeds:
        terminal.table("Sources", ["source", "state", "tools"], list(map(_source_row, feeds)))
    terminal.table("Gateways", ["gateway", "state", "model", "source tools"], rows)
    if not config.gateways and not config.providers:
        warnings.append("There are no `gateways` and no `providers`, so nothing can be asked.")
    for warning in warnings:
        terminal.warning(warning)
    for problem in dict.fromkeys(problems):
        terminal.problem(problem)
    terminal.out.print(f"Problems: {len(set(problems))}." if problems else "No problems.")
    return 1 if problems else 0


def _source_row(feed: Feed) -> list[object]:
    return [feed.name, _state(not feed.error), len(feed.tools)]


def _state(is_fine: bool) -> object:
    return terminal.plain("ok", "green") if is_fine else terminal.plain("failed", "red")
