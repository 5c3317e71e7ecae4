"""Which outcomes are failures, in the words of the GenAI conventions."""

from proxy.core.observer import Report

_FINISHES = frozenset({"stop", "length", "tool_calls", "content_filter", "function_call"})
_SUCCESSES = _FINISHES | {"ok", "input_required"}


def error_type(report: Report) -> str:
    """Empty for work that succeeded."""
    return "" if report.outcome in _SUCCESSES else report.outcome
