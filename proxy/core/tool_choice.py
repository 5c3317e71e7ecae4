"""What a request's `tool_choice` means for the calls of a step, and for the next step."""

from collections.abc import Collection

from connectors.models.definitions import tool_name


def rules_out(choice: object, name: str) -> bool:
    match choice:
        case {"allowed_tools": {"tools": list(tools)}}:
            return name not in map(tool_name, tools)
    return choice == "none"


def once_met(choice: object, called: Collection[str]) -> object:
    """The choice for the next step. A forced one that stayed would never let the model answer."""
    match choice:
        case {"allowed_tools": dict(allowed), **rest}:
            return {**rest, "allowed_tools": allowed | {"mode": "auto"}}
    forced = tool_name(choice)
    return choice if choice == "none" or (forced and forced not in called) else "auto"
