"""`evaluate_code`."""

from connectors.json import Json
from connectors.result import Result
from connectors.source import Caller
from connectors.tools.added import definition, hosted_tool
from connectors.tools.sandbox import Sandbox
from connectors.toolset import Tool

SECONDS = 5


def code_tool() -> Tool:
    sandbox = Sandbox("connectors.tools.builtins.code_child")

    async def run(arguments: Json, caller: Caller) -> Result:
        outcome = await sandbox.run({"code": arguments["code"]}, SECONDS)
        return (Result.error if outcome["failed"] else Result.of)(outcome["text"])

    spec = definition(
        "evaluate_code",
        "Run JavaScript, to calculate or to work on data. Returns what it logs with console.log, "
        "and the value of its last expression. It has no network, files, modules or timers, and "
        "keeps nothing between calls.",
        {"code": "The JavaScript to run."},
    )
    return hosted_tool("builtins", spec, run)
