"""Providers that speak Chat Completions."""
