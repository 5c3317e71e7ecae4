"""Runs the Agents SDK in its default mode, and prints the final output."""

import asyncio
import sys

from agents import Agent, HostedMCPTool, Runner, function_tool


@function_tool
def show(page: int) -> str:
    """Show a page."""
    return "on screen"


async def main(mode):
    tools = [show]
    if mode == "approval":
        config = {"type": "mcp", "server_label": "shop", "require_approval": "always"}
        tools = [HostedMCPTool(config, on_approval_request=lambda _: {"approve": True})]
    agent = Agent(name="Support", instructions="Be brief.", model="team", tools=tools)
    if mode == "streamed":
        result = Runner.run_streamed(agent, "Show it")
        async for _ in result.stream_events():
            pass
    else:
        result = await Runner.run(agent, "Show it", auto_previous_response_id=mode == "chained")
    print(result.final_output)


asyncio.run(main(sys.argv[1]))
