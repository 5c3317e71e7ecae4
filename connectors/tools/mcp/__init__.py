"""MCP servers as sources."""

from connectors.http import Http
from connectors.source import Source
from connectors.tools.mcp.source import McpSource
from connectors.tools.settings import McpHttpSettings, McpStdioSettings


def open_mcp(name: str, settings: McpHttpSettings | McpStdioSettings, http: Http) -> Source:
    """Nothing is connected, started or imported from the SDK until the source is used."""
    return McpSource(name, settings, http)
