"""Forgetting a conversation."""

from proxy.api.exchange import Exchange
from proxy.core.request import read_token, read_user


async def forget_conversation(exchange: Exchange) -> None:
    token = exchange.path_param("token")
    read_token({"conversation_token": token}, {})
    user = read_user({"user": exchange.query.get("user")}, exchange.headers)
    await exchange.deployment.turns.forget(exchange.key.name, token, user)
    await exchange.reply({"id": token, "object": "conversation.deleted", "deleted": True})
