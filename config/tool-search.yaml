# The model finds its tools with `search_tools`, and starts with only the clock.
# Try it: toolweave chat -c config/tool-search.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

sources:
  handbook: {documents: handbook}

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    sources: [handbook]
    builtin_tools: [DateTime, Code, Remember]
    tool_search: true
    always_load: [get_date_time]
    # embedding_model: "@local/all-minilm"
