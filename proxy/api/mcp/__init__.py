"""A gateway as one MCP server. Only `routes` and `errors` import without the SDK."""
