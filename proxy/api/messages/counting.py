"""Counts the tokens of a first step: the request, and all that the gateway adds to it."""

from connectors.json import Json
from connectors.model import Prompt
from connectors.models.translated import TranslatedProvider
from proxy.api.exchange import Exchange
from proxy.api.messages.request import open_message
from proxy.core.namespace import token_cost

#: About what a full-size image or a page costs. Its bytes say little.
_MEDIA_TOKENS = 1600


async def count_tokens(exchange: Exchange) -> None:
    turn = await open_message(exchange)
    turn.loop.history.cap(turn.gateway.max_restored_chars)
    prompt = turn.loop.prompt(turn.loop.options)
    _, models = exchange.deployment.route(exchange.key, turn.request.fields["model"])
    name, _, model = models[0][1:].partition("/")
    provider, tokens = exchange.deployment.providers[name], None
    # Behind the interpreter, a provider is never sent tools or calls.
    if isinstance(provider, TranslatedProvider) and turn.gateway.tool_handler == "native":
        tokens = await provider.count_tokens(model, prompt)
    exchange.add_header(b"toolweave-token-count", "estimate" if tokens is None else "exact")
    await exchange.reply({"input_tokens": _estimate(prompt) if tokens is None else tokens})


def _estimate(prompt: Prompt) -> int:
    tools = [*(tool.as_chat() for tool in prompt.server_tools), *prompt.client_tools]
    return sum(map(token_cost, tools)) + sum(map(_message_cost, prompt.messages))


def _message_cost(message: Json) -> int:
    if type(parts := message.get("content")) is not list:
        return token_cost(message)
    texts = [part for part in parts if part.get("type") not in ("image_url", "file")]
    return token_cost(message | {"content": texts}) + _MEDIA_TOKENS * (len(parts) - len(texts))
