# Tools for a model that cannot call them.
# Try it: toolweave chat -c config/interpreter.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

sources:
  handbook: {documents: handbook}

gateways:
  assistant:
    model: "@local/${MODEL:-gemma3}"
    sources: [handbook]
    builtin_tools: [DateTime]
    parameters:
      knownToolHandlerName: react.v1.selfcall
