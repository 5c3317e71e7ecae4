"""Writes a prompt as the body of a Chat Completions request."""

from collections.abc import Callable
from functools import cache

from msgspec import Raw

from connectors.json import Json, encode
from connectors.model import Prompt, ProviderError
from connectors.models.chat_history import shape_history
from connectors.models.profiles import Profile
from connectors.models.settings import ProviderSettings
from connectors.schema import without_keywords


def chat_request(model: str, prompt: Prompt, settings: ProviderSettings) -> bytes:
    profile = settings.resolved_profile
    messages = shape_history(prompt.messages, profile, media=settings.media)
    body = {"model": model, "messages": messages, **prompt.options}
    if prompt.stream:
        body["stream"], body["stream_options"] = True, {"include_usage": True}
    if tools := _tools(model, prompt, profile):
        body["tools"] = Raw(b"[%b]" % tools)
        if not profile.named_tool_choice and isinstance(body.get("tool_choice"), dict):
            body["tool_choice"] = (
                body["tool_choice"].get("allowed_tools", {}).get("mode", "required")
            )
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    for name, known_as in profile.rename_fields.items():
        if name in body:
            body.setdefault(known_as, body.pop(name))
    for name in profile.drop_fields:
        body.pop(name, None)
    return encode(body)


def require_tool_calling(model: str, profile: Profile) -> None:
    if not profile.tool_calling:
        raise ProviderError(
            400,
            f"Model `{model}` cannot call tools, says its provider's profile. Set the gateway's "
            "`parameters.knownToolHandlerName` to `react.v1.selfcall`, or offer it no tools.",
            code="tools_not_supported",
            param="tools",
        )


def _tools(model: str, prompt: Prompt, profile: Profile) -> bytes:
    """Comma-separated definitions. A choice that the provider lacks is made by leaving some out."""
    if not prompt.server_tools and not prompt.client_tools:
        return b""
    choice = prompt.options.get("tool_choice")
    lacks_choice = "tool_choice" in profile.drop_fields
    if choice == "none" and (lacks_choice or not profile.tool_calling):
        return b""
    require_tool_calling(model, profile)
    render = _renderer(profile.drop_schema_keywords)
    if isinstance(choice, dict) and (lacks_choice or not profile.named_tool_choice):
        chosen = [_name(each) for each in choice.get("allowed_tools", {}).get("tools", [choice])]
        offered = [*(tool.as_chat() for tool in prompt.server_tools), *prompt.client_tools]
        return encode([render(tool) for tool in offered if _name(tool) in chosen])[1:-1]
    ours = prompt.server_tools.encoded(render)
    theirs = encode([render(tool) for tool in prompt.client_tools])[1:-1]
    return b"%b,%b" % (ours, theirs) if ours and theirs else ours or theirs


def _name(tool: Json) -> object:
    match tool:
        case {"function": {"name": name}} | {"custom": {"name": name}}:
            return name
    return None


@cache
def _renderer(dropped: frozenset[str]) -> Callable[[Json], Json]:
    """One function for each set of keywords, since a catalog keeps its JSON by function."""

    def render(tool: Json) -> Json:
        function = tool.get("function")
        if not dropped or not isinstance(function, dict) or "parameters" not in function:
            return tool
        parameters = without_keywords(function["parameters"], dropped)
        return tool | {"function": function | {"parameters": parameters}}

    return render
