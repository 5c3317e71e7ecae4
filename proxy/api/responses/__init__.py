"""The Responses face."""

from starlette.routing import Route

from connectors.verbatim import Verbatim
from proxy.api.delivery import deliver
from proxy.api.endpoint import Site
from proxy.api.exchange import Exchange
from proxy.api.responses import narrowing
from proxy.api.responses.chain import Chain, delete_response, get_response
from proxy.api.responses.items import read_input, read_items
from proxy.api.responses.rendering import ResponsesRendering, responses_error
from proxy.api.responses.request import read_request
from proxy.api.translation import open_translated
from proxy.core.events import Finished


def routes(site: Site) -> list[Route]:
    stored = {"GET": get_response, "DELETE": delete_response}
    return [
        site.route("/v1/responses", "public", responses_error, POST=create_response),
        site.route("/v1/responses/{id}", "private", responses_error, **stored),
    ]


async def create_response(exchange: Exchange) -> None:
    body = await exchange.json()
    request = read_request(body, exchange.key)
    chat, native = request.chat, request.native
    chain = Chain(exchange, chat)
    earlier = await chain.follow(request.previous_id) if request.previous_id else []
    given = read_input(body.get("input"), may_be_empty=bool(earlier))
    items = await chain.resolve(given)
    chat["messages"] = read_items(request.instructions, earlier, items, native.needs)
    narrowed = narrowing.read(request.servers, exchange, chat) if request.servers else None
    turn = await open_translated(exchange, "responses", chat, native, narrowed)
    turn.loop.verbatim = Verbatim(exchange.body, given, "input")
    if request.chosen_server:
        narrowing.choose(turn, request.chosen_server)
    rendering = ResponsesRendering(turn, body, request)

    async def keep(finished: Finished) -> None:
        await chain.keep(turn, items, rendering.final(finished) if request.store else None)

    await deliver(exchange, turn, rendering, keep if request.store or earlier else None)
