# Three built-ins for every request, and two that a request may add.
# Try it: toolweave call evaluate_code '{"code": "2n ** 64n"}' -c config/builtins.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

web_search:
  service: searxng
  url: ${SEARXNG_URL:-http://localhost:8888}

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    builtin_tools: [DateTime, Code, Remember]
    allow_builtin_tools: [OpenUrl, WebSearch]
    time_zone: Europe/Lisbon
