# Skills that the model reads when it needs them.
# Try it: toolweave call read_skill '{"skills": ["refunds"]}' -c config/skills.yaml
providers:
  local:
    base_url: ${MODEL_BASE_URL:-http://localhost:11434/v1}

skills_dir: skills

gateways:
  assistant:
    model: "@local/${MODEL:-llama3.2}"
    skills: [refunds]
