# What the containers start with. Add sources here or in the console; saving reloads every node.
providers:
  main:
    base_url: ${MODEL_BASE_URL:-https://api.openai.com/v1}
    api_key: ${MODEL_API_KEY}

gateways:
  default: {model: "@main/*"}

keys:
  backend: {key: "${BACKEND_KEY}", rate_limit: 600/minute}
  ops: {key: "${ADMIN_KEY}", type: admin}

store: ${STORE}
rate_limit_store: ${RATE_LIMIT_STORE}
secret_key: ${SECRET_KEY}
trusted_proxies: [172.30.80.2/32] # The balancer.
