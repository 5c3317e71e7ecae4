"""The Messages face: Anthropic's API."""

from starlette.routing import Route

from proxy.api.delivery import deliver
from proxy.api.endpoint import Site
from proxy.api.exchange import Exchange
from proxy.api.messages.counting import count_tokens
from proxy.api.messages.rendering import MessagesRendering, anthropic_error
from proxy.api.messages.request import open_message


def routes(site: Site) -> list[Route]:
    return [
        site.route("/v1/messages", "public", anthropic_error, POST=create_message),
        site.route("/v1/messages/count_tokens", "public", anthropic_error, POST=count_tokens),
        site.route("/v1/messages/{unknown:path}", "public", anthropic_error),
    ]


async def create_message(exchange: Exchange) -> None:
    turn = await open_message(exchange)
    await deliver(exchange, turn, MessagesRendering(turn))
