"""Reads a chat request's `tool_choice`."""


def named_tools(choice: object) -> list[str]:
    """The tool that it forces, or those that it allows."""
    match choice:
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return [name]
        case {"allowed_tools": {"tools": list(tools)}}:
            return [name for tool in tools for name in named_tools(tool)]
    return []


def demands_a_call(choice: object) -> bool:
    match choice:
        case {"allowed_tools": dict(allowed)}:
            return bool(allowed.get("mode") == "required")
    return choice == "required" or bool(named_tools(choice))
