"""`get_date_time`."""

from datetime import datetime
from zoneinfo import ZoneInfo

from connectors.json import Json, dumps
from connectors.result import Result
from connectors.source import Caller
from connectors.tools.added import definition, hosted_tool
from connectors.toolset import Tool


def clock_tool(time_zone: str) -> Tool:
    zone = ZoneInfo(time_zone)

    async def run(arguments: Json, caller: Caller) -> Result:
        now = datetime.now(zone)
        moment = now.isoformat(timespec="seconds")
        return Result.of(dumps({"now": moment, "weekday": f"{now:%A}", "time_zone": time_zone}))

    spec = definition("get_date_time", "Get the current date, time and day of the week.", {})
    return hosted_tool("builtins", spec, run)
