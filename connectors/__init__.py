"""What the proxy calls: models and tools. Nothing here imports `proxy`."""
