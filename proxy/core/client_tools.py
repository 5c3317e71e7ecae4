"""The tools that the client runs: the gateway's raw ones, then the request's."""

from typing import Any

from connectors.json import Json
from connectors.toolset import Toolset
from proxy.core.errors import ProxyError, invalid
from proxy.core.gateway import RAW_TOOLS, Gateway
from proxy.core.names import accepted_name
from proxy.core.namespace import Conflict, collision, describe, reservation
from proxy.core.policy import Key

_REQUEST = "the request"


class ClientTools:
    def __init__(self, gateway: Gateway, key: Key, requested: list[Any]) -> None:
        self.definitions: list[Json] = []
        #: The name that the model sees → the name that the client knows.
        self.names: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        raw = {name: tool for name, tool in gateway.raw_tools.items() if key.may_see_raw_tool(name)}
        for name, tool in raw.items():
            self._add(tool, name, RAW_TOOLS)
        for index, tool in enumerate(requested):
            kind = tool.get("type") if type(tool) is dict else None
            if kind in ("function", "custom"):
                name = _name_of(tool, f"tools[{index}].{kind}")
                if (mapped := accepted_name(name)) in gateway.reserved:
                    fix = "Rename it, or set `reserved_names: when_used` on the gateway."
                    raise _refusal(reservation(mapped, _REQUEST, fix))
                if raw.get(name) != tool:
                    self._add(tool, name, _REQUEST)
            elif type(kind) is str and not key.is_public:
                self.definitions.append(tool)  # One of the provider's own.
            else:
                param = f"tools[{index}].type"
                raise invalid(param, f"`{param}` must be `function` or `custom`.")

    def check_against(self, toolset: Toolset) -> None:
        for name, owner in self._owners.items():
            if tool := toolset.find(name):
                fix = f'Rename yours, or leave the other out with `"exclude_tools": ["{name}"]`.'
                first = describe(tool.source, tool.own_name, name)
                raise _refusal(collision(name, first, owner, fix))

    def checked_choice(self, choice: str | Json, toolset: Toolset) -> str | Json:
        """`tool_choice`, with the names that the model sees."""
        # Mistral's own word for `required` is `any`.
        if isinstance(choice, str) and choice in ("auto", "none", "required", "any"):
            return choice
        if isinstance(choice, str) or not (kind := choice.get("type")):
            expected = "auto, none, required, or an object with a `type`"
            raise invalid("tool_choice", f"`tool_choice` must be {expected}.")
        if kind in ("function", "custom"):
            name = accepted_name(_name_of(choice, f"tool_choice.{kind}"))
            if name not in self.names and not toolset.find(name):
                message = (
                    f"`tool_choice` names `{name}`, which is not offered. Name a tool that is."
                )
                raise invalid("tool_choice", message)
            return choice | {kind: choice[kind] | {"name": name}}
        match choice:
            case {"allowed_tools": {"tools": list(tools)} as allowed}:
                tools = [self.checked_choice(t, toolset) if type(t) is dict else t for t in tools]
                return choice | {"allowed_tools": {**allowed, "tools": tools}}
        return choice

    def _add(self, tool: Json, name: str, owner: str) -> None:
        mapped = accepted_name(name)
        if mapped != name:
            tool = tool | {tool["type"]: tool[tool["type"]] | {"name": mapped}}
            owner = f"{owner} (as `{name:.100}`)"
        if mapped in self.names:
            raise _refusal(collision(mapped, self._owners[mapped], owner, "Rename one of them."))
        self.definitions.append(tool)
        self.names[mapped] = name
        self._owners[mapped] = owner


def _name_of(tool: Json, param: str) -> str:
    body = tool.get(tool["type"])
    name = body.get("name") if type(body) is dict else None
    if not name or type(name) is not str:
        raise invalid(f"{param}.name", f"`{param}.name` must be a string that is not empty.")
    return name


def _refusal(conflict: Conflict) -> ProxyError:
    return invalid("tools", conflict.message, conflict.code)
