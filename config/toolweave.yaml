# A team's set-up: two providers, three kinds of source, and the three types of key.
# Set each variable that has no default; `toolweave key` prints values for the keys.
providers:
  openai:
    base_url: ${MODEL_BASE_URL:-https://api.openai.com/v1}
    api_key: ${OPENAI_API_KEY}
  local:
    base_url: http://localhost:11434/v1

sources:
  wiki: # MCP over HTTP
    url: ${WIKI_URL:-http://localhost:9000/mcp}
    headers: {Authorization: "Bearer ${WIKI_TOKEN}"}
    prefix: wiki_
    exclude: ["delete_*"]
  time: # MCP over stdio
    command: mcp-server-time
  orders: # Protocol functions
    functions:
      - name: view_order
        description: Look up one order by its id.
        callbackUrl: ${SHOP_URL:-http://localhost:9001/tools}
        contentFormat: &order {type: object, properties: {id: {type: string}}, required: [id]}
      - name: refund_order
        description: Refund one order in full.
        callbackUrl: ${SHOP_URL:-http://localhost:9001/tools}
        contentFormat: *order

gateways:
  support:
    model: "@openai/gpt-5-mini"
    fallback_models: ["@local/llama3.2"]
    instructions: You help our support team.
    sources: [wiki, time, orders]
    require_approval: [refund_*]

keys:
  backend: {key: "${BACKEND_KEY}", gateways: [support], rate_limit: 600/minute}
  website: {key: "${WEB_KEY}", type: public, gateways: [support]}
  ops: {key: "${ADMIN_KEY}", type: admin}

hook_key: ${HOOK_KEY}
