"""Writes a prompt as the body of a Chat Completions request."""

from msgspec import Raw

from connectors.json import encode
from connectors.model import Prompt
from connectors.models.chat.history import shape_history
from connectors.models.crossing import for_chat
from connectors.models.definitions import encoded_tools, named_choice, renderer
from connectors.models.profiles import Profile, apply_profile


def chat_request(model: str, prompt: Prompt, profile: Profile, *, media: bool) -> bytes:
    prompt = for_chat(prompt, profile)
    messages = shape_history(prompt.messages, profile, media=media)
    sent = prompt.verbatim.for_encoding(messages) if prompt.verbatim else messages
    body = {"model": model, "messages": sent, **prompt.options}
    if prompt.stream:
        body["stream"], body["stream_options"] = True, {"include_usage": True}
    if tools := encoded_tools(model, prompt, profile, renderer(profile)):
        body["tools"] = Raw(b"[%b]" % tools)
        if not profile.named_tool_choice and (named := named_choice(prompt)):
            body["tool_choice"] = named[0]
    else:
        body.pop("tool_choice", None)
        body.pop("parallel_tool_calls", None)
    apply_profile(body, profile)
    return encode(body)
