"""What a key may use: its models, and their server-side tools."""

from connectors.json import Json
from connectors.source import Caller
from proxy.api.exchange import Exchange
from proxy.core.errors import invalid
from proxy.core.gateway import Gateway
from proxy.core.request import read_user
from proxy.core.tools import open_tools


async def list_models(exchange: Exchange) -> None:
    models = [_model(name, gateway) for name, gateway in exchange.deployment.models(exchange.key)]
    await exchange.reply({"object": "list", "data": models})


async def get_model(exchange: Exchange) -> None:
    name = exchange.path_param("model")
    gateway, _ = exchange.deployment.route(exchange.key, name)
    await exchange.reply(_model(name, gateway))


async def list_tools(exchange: Exchange) -> None:
    deployment, key, query = exchange.deployment, exchange.key, exchange.query
    if not (name := query.get("model")):
        raise invalid("model", "Name a gateway, as in `/v1/tools?model=NAME`.")
    if name in deployment.config.gateways:
        gateway = deployment.gateway(key, name)
    else:
        gateway, _ = deployment.route(key, name)
    user = read_user({"user": query.get("user")}, exchange.headers)
    caller = Caller(key.name, gateway.name, user, headers=exchange.headers)
    room = deployment.room(gateway.settings.model)
    tools = await open_tools(deployment, gateway, key, caller, gateway.defaults, room)
    data = [tool.as_chat() | {"source": tool.source} for tool in tools.toolset.offered()]
    await exchange.reply({"object": "list", "data": data})


def _model(name: str, gateway: Gateway) -> Json:
    owner = {"created": 0, "owned_by": "toolweave"}
    return {"id": name, "object": "model", **owner, "tool_handler": gateway.tool_handler}
