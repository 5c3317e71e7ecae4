"""The tool definitions that a provider is sent, in its dialect of JSON Schema."""

from collections.abc import Callable
from functools import cache

from connectors.json import Json, encode
from connectors.model import Prompt, ProviderError
from connectors.models.profiles import Profile
from connectors.schema.walk import inline_references, rewrite


def encoded_tools(
    model: str, prompt: Prompt, profile: Profile, render: Callable[[Json], Json]
) -> bytes:
    """Comma-separated definitions. A choice that the provider lacks is made by leaving some out."""
    if not prompt.server_tools and not prompt.client_tools:
        return b""
    choice = prompt.options.get("tool_choice")
    lacks_choice = "tool_choice" in profile.drop_fields
    if choice == "none" and (lacks_choice or not profile.tool_calling):
        return b""
    _require_tool_calling(model, profile)
    if (lacks_choice or not profile.named_tool_choice) and (named := named_choice(prompt)):
        offered = [*(tool.as_chat() for tool in prompt.server_tools), *prompt.client_tools]
        return encode([render(tool) for tool in offered if tool_name(tool) in named[1]])[1:-1]
    ours = prompt.server_tools.encoded(render)
    theirs = encode([render(tool) for tool in prompt.client_tools])[1:-1]
    return b"%b,%b" % (ours, theirs) if ours and theirs else ours or theirs


def named_choice(prompt: Prompt) -> tuple[str, set[str | None]] | None:
    """A `tool_choice` that names tools, as a plain choice and those names."""
    match prompt.options.get("tool_choice"):
        case {"allowed_tools": {"mode": str(mode), "tools": list(tools)}}:
            return mode, set(map(tool_name, tools))
        case dict(tool):
            return "required", {tool_name(tool)}
    return None


def tool_name(tool: object) -> str | None:
    match tool:
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return name
    return None


def _require_tool_calling(model: str, profile: Profile) -> None:
    if not profile.tool_calling:
        raise ProviderError(
            400,
            f"Model `{model}` cannot call tools, says its provider's profile. Set the gateway's "
            "`parameters.knownToolHandlerName` to `react.v1.selfcall`, or offer it no tools.",
            code="tools_not_supported",
            param="tools",
        )


def renderer(profile: Profile) -> Callable[[Json], Json]:
    """Adapts a chat definition. Equal dialects share one function, and so a catalog's JSON."""
    return _renderer(profile.drop_schema_keywords, profile.openapi_types)


@cache
def _renderer(dropped: frozenset[str], openapi_types: bool) -> Callable[[Json], Json]:
    def change(schema: Json) -> Json:
        schema = _without(schema, dropped)
        return _with_openapi_types(schema) if openapi_types else schema

    def render(tool: Json) -> Json:
        if not dropped and not openapi_types:
            return tool
        match tool:
            case {"function": {"parameters": dict(parameters)} as function}:
                parameters = inline_references(parameters) if "$ref" in dropped else parameters
                return tool | {"function": {**function, "parameters": rewrite(parameters, change)}}
        return tool

    return render


def _without(schema: Json, dropped: frozenset[str]) -> Json:
    """Where a keyword that stays can say the same, it does."""
    if "const" in dropped and "const" in schema:
        kind = {"type": "string"} if isinstance(schema["const"], str) else {}
        schema = kind | schema | {"enum": [schema["const"]]}
    if "oneOf" in dropped and "oneOf" in schema:
        schema = {"anyOf": schema["oneOf"]} | schema
    if "allOf" in dropped and isinstance(schema.get("allOf"), list):
        schema = _intersection([*schema["allOf"], schema])
    return {keyword: value for keyword, value in schema.items() if keyword not in dropped}


def _intersection(schemas: list[object]) -> Json:
    merged: Json = {}
    for schema in schemas:
        for keyword, value in schema.items() if isinstance(schema, dict) else ():
            match keyword, merged.get(keyword), value:
                case "properties", dict(held), dict():
                    value = held | value
                case "required", list(held), list():
                    value = held + [name for name in value if name not in held]
            merged[keyword] = value
    return merged


def _with_openapi_types(schema: Json) -> Json:
    """OpenAPI 3.0 has one `type` with `nullable`, and Gemini's form of it is stricter still.

    Its enums hold only text that is not empty, and it requires only properties that are defined.
    """
    if isinstance(kinds := schema.get("type"), list):
        del schema["type"]
        if "null" in kinds:
            schema["nullable"] = True
        forms = [
            {"type": kind} | ({"items": schema.pop("items", {})} if kind == "array" else {})
            for kind in kinds
            if kind != "null"
        ]
        schema |= {"anyOf": forms} if len(forms) > 1 else next(iter(forms), {})
    if isinstance(options := schema.get("enum"), list):
        schema["enum"] = [option for option in options if option not in (None, "")]
        if not schema["enum"] or not all(isinstance(option, str) for option in schema["enum"]):
            del schema["enum"]
    if isinstance(required := schema.get("required"), list):
        defined = schema["properties"] if isinstance(schema.get("properties"), dict) else {}
        schema["required"] = [name for name in required if str(name) in defined]
    return schema
