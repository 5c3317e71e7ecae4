"""Anthropic's Messages API: its forms, which the Messages face shares, and its provider."""
