# A folder of documents that the model can search.
# Try it: toolweave call search_handbook '{"query": "holidays"}' -c config/documents.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

sources:
  handbook: {documents: handbook}

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    instructions: Answer from the handbook, and name the file.
    sources: [handbook]
