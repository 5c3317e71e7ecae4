# A virtual shell, in which the handbook's search is a command.
# Try it: toolweave call shell '{"command": "search_handbook --query warranty | jq -r .[0].text"}' -c config/shell.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

sources:
  handbook: {documents: handbook}

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    sources: [handbook]
    shell:
      tools: ["search_*"]
