"""Writes a prompt as the body of a Chat Completions request."""

from msgspec import Raw

from connectors.json import encode
from connectors.model import Prompt
from connectors.models.chat_history import shape_history
from connectors.models.definitions import renderer, require_tool_calling
from connectors.models.profiles import Profile
from connectors.models.settings import ProviderSettings


def chat_request(model: str, prompt: Prompt, settings: ProviderSettings) -> bytes:
    profile = settings.resolved_profile
    messages = shape_history(prompt.messages, profile, media=settings.media)
    body = {"model": model, "messages": messages, **prompt.options}
    if prompt.stream:
        body["stream"], body["stream_options"] = True, {"include_usage": True}
    if tools := _tools(model, prompt, profile):
        body["tools"] = Raw(b"[%b]" % tools)
        if not profile.named_tool_choice and (named := _named_choice(prompt)):
            body["tool_choice"] = named[0]
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    for name, known_as in profile.rename_fields.items():
        if (value := body.pop(name, None)) is not None and body.get(known_as) is None:
            body[known_as] = value
    for name, needed in profile.field_needs.items():
        if not body.get(needed):
            body.pop(name, None)
    for name in profile.drop_fields:
        body.pop(name, None)
    return encode(body)


def _tools(model: str, prompt: Prompt, profile: Profile) -> bytes:
    """Comma-separated definitions. A choice that the provider lacks is made by leaving some out."""
    if not prompt.server_tools and not prompt.client_tools:
        return b""
    choice = prompt.options.get("tool_choice")
    lacks_choice = "tool_choice" in profile.drop_fields
    if choice == "none" and (lacks_choice or not profile.tool_calling):
        return b""
    require_tool_calling(model, profile)
    render = renderer(profile)
    if (lacks_choice or not profile.named_tool_choice) and (named := _named_choice(prompt)):
        offered = [*(tool.as_chat() for tool in prompt.server_tools), *prompt.client_tools]
        return encode([render(tool) for tool in offered if _name(tool) in named[1]])[1:-1]
    ours = prompt.server_tools.encoded(render)
    theirs = encode([render(tool) for tool in prompt.client_tools])[1:-1]
    return b"%b,%b" % (ours, theirs) if ours and theirs else ours or theirs


def _named_choice(prompt: Prompt) -> tuple[str, set[str | None]] | None:
    """A `tool_choice` that names tools, as a plain choice and those names."""
    match prompt.options.get("tool_choice"):
        case {"allowed_tools": {"mode": str(mode), "tools": list(tools)}}:
            return mode, set(map(_name, tools))
        case dict(tool):
            return "required", {_name(tool)}
    return None


def _name(tool: object) -> str | None:
    match tool:
        case {"function": {"name": str(name)}} | {"custom": {"name": str(name)}}:
            return name
    return None
