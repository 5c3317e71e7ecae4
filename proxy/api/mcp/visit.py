"""Who is asking, and what one of their requests has to work with."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from mcp.server.context import ServerRequestContext

from connectors.json import Json
from connectors.source import Caller
from connectors.tools.settings import McpSettings
from proxy.core.deployment import Deployment
from proxy.core.errors import ProxyError
from proxy.core.feed import Feed
from proxy.core.gateway import Gateway
from proxy.core.ids import new_token
from proxy.core.policy import Key
from proxy.core.storage import Record, Scope
from proxy.core.tools import ServerTools, open_tools


@dataclass(slots=True)
class Client:
    """Lasts for one request over HTTP, and for the whole connection over stdio."""

    key: Key
    gateway: str
    user: str | None = None
    #: Without one, each request is a conversation of its own.
    conversation: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    #: In the handshake era. From 2026-07-28 on, each request names its own.
    log_level: str = "info"


@dataclass(slots=True)
class Visit:
    client: Client
    deployment: Deployment
    key: Key
    gateway: Gateway
    caller: Caller
    tools: ServerTools
    #: Fields of the result that are fit to send. They join it after the SDK's check and its copies,
    #: which would hold up every other request for as long as a large result takes.
    payload: Json = field(default_factory=dict)

    @property
    def instructions(self) -> str | None:
        """A gateway that has a model keeps its own instructions for that model."""
        settings = self.gateway.settings
        own = "" if settings.model else settings.instructions
        return "\n\n".join(filter(None, (own, *self.tools.toolset.instructions))) or None

    def browsable(self) -> list[Feed]:
        """The sources whose prompts and resources this key may use."""
        feeds = (f for f in self.gateway.feeds if isinstance(f.settings, McpSettings))
        seen = ((feed, feed.for_caller(self.caller)) for feed in feeds)
        # Rights follow from a source's tools, so one that has never listed them is left out.
        return [f for f, own in seen if own.listing and self.key.may_browse(f.name, own.tools)]

    def record(self, name: str, value: bytes = b"", ttl: float | None = None) -> Record:
        """One that goes when its user is erased or its conversation is forgotten."""
        scope = Scope(self.key.name, self.gateway.name, self.caller.user or "")
        ttl = ttl or self.deployment.config.conversation_ttl
        return Record(name, value, ttl, scope, self.caller.conversation)


#: The SDK's lifespan slot holds the request's visit.
Context = ServerRequestContext[Visit]


async def open_visit(deployment: Deployment, client: Client) -> Visit:
    key = deployment.successor(client.key)
    if key is None:
        raise ProxyError(401, "invalid_api_key", "The API key has been revoked.")
    gateway = deployment.gateway(key, client.gateway)
    conversation = client.conversation or new_token()
    caller = Caller(key.name, gateway.name, client.user, conversation, {}, client.headers, "mcp")
    tools = await open_tools(deployment, gateway, key, caller, gateway.defaults)
    return Visit(client, deployment, key, gateway, caller, tools)


@contextmanager
def counted(deployment: Deployment, users: int = 1) -> Iterator[None]:
    """A replaced deployment's sources stay open for as long as it has users."""
    deployment.users += users
    try:
        yield
    finally:
        deployment.users -= users
