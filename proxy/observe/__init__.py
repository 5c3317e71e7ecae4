"""Audit rows, metrics and spans: what the core's reports become."""
