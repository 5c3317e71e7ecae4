"""One configuration, brought to life. A request uses the same one from start to end."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from connectors.model import Provider
from proxy.config.errors import suggestion
from proxy.config.references import provider_of, takes_any
from proxy.config.schema import Config, hash_key
from proxy.core.errors import ProxyError, invalid
from proxy.core.feed import Feed
from proxy.core.gateway import Gateway
from proxy.core.observer import Observers
from proxy.core.policy import Key
from proxy.core.storage import Records, Turns


@dataclass(eq=False)
class Deployment:
    config: Config
    providers: Mapping[str, Provider]
    feeds: Mapping[str, Feed]
    #: Each provider is here too, as a gateway named `@provider` that takes any model.
    gateways: Mapping[str, Gateway]
    turns: Turns
    records: Records
    observers: Observers
    #: Requests in flight. The sources stay open until there are none.
    users: int = 0
    local_key: Key = field(init=False)
    _keys: Mapping[str, Key] = field(init=False)

    def __post_init__(self) -> None:
        limits = self.config.limits
        self.local_key = Key.local(limits)
        self._keys = {key.digest: Key(name, key, limits) for name, key in self.config.keys.items()}

    def authenticate(self, secret: str) -> Key | None:
        return self._keys.get(hash_key(secret))

    def successor(self, key: Key) -> Key | None:
        """What a key of an earlier deployment is in this one. None if it was revoked."""
        return self.local_key if key.digest == self.local_key.digest else self._keys.get(key.digest)

    def gateway(self, key: Key, name: str) -> Gateway:
        """A configured gateway by its own name, for callers that need no model."""
        if name not in self.config.gateways:
            raise _unknown(name, filter(key.may_use, self.config.gateways))
        self._admit(key, self.gateways[name], name)
        return self.gateways[name]

    def route(self, key: Key, model: str) -> tuple[Gateway, list[str]]:
        """The gateway for a request's `model`, and the `@provider/model`s to try in order."""
        name, _, chosen = model.partition("/")
        gateway = self.gateways.get(name)
        if gateway is None or (chosen and not gateway.takes_any_model):
            gateway, chosen = self.gateways.get("default"), model
            if gateway is None or not gateway.takes_any_model or model.startswith("@"):
                raise _unknown(model, (name for name, _ in self.models(key)))
        self._admit(key, gateway, model)
        settings = gateway.settings
        if settings.model is None:
            message = f"Gateway `{name}` only serves tools over MCP. Give it a `model` to chat."
            raise invalid("model", message)
        if gateway.takes_any_model and not chosen:
            raise invalid("model", f"`{name}` takes any model. Name one, as in `{name}/MODEL`.")
        models = (settings.model, *settings.fallback_models)
        return gateway, [m[:-1] + chosen if chosen and takes_any(m) else m for m in models]

    def models(self, key: Key) -> Iterator[tuple[str, Gateway]]:
        """What a key may send as `model`. A name that ends in `/*` stands for any model."""
        for name, gateway in self.gateways.items():
            model = f"{name}/*" if gateway.takes_any_model else name
            if gateway.settings.model and self._may_use(key, gateway, model):
                yield model, gateway

    def room(self, model: str | None) -> int | None:
        """How many tools the provider of a `@provider/model` takes."""
        return self.config.providers[provider_of(model)].max_tools if model else None

    def _may_use(self, key: Key, gateway: Gateway, model: str) -> bool:
        if key.is_public and gateway.takes_any_model:
            return False
        return key.may_use(model if gateway.name.startswith("@") else gateway.name)

    def _admit(self, key: Key, gateway: Gateway, model: str) -> None:
        if not self._may_use(key, gateway, model):
            message = f"This key may not use `{model:.200}`. Its `gateways` must list it."
            raise ProxyError(403, "model_not_allowed", message, param="model")


def _unknown(name: str, usable: Iterable[str]) -> ProxyError:
    message = f"There is no gateway or model `{name:.200}`. {suggestion(name[:200], usable)}"
    return ProxyError(404, "model_not_found", message, param="model")
