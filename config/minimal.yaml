# One model and one MCP server. Needs `pip install mcp-server-time`, and a model: Ollama's by default.
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

sources:
  time: {command: mcp-server-time}

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    sources: [time]
