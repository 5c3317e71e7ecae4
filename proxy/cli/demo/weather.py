"""The demo's MCP server, which the proxy starts as a child. Its forecasts are made up."""

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("weather", log_level="ERROR")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f"sunny and {15 + len(city)} °C"


if __name__ == "__main__":
    server.run()
