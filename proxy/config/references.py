"""Checks that every name in a configuration leads somewhere."""

from collections.abc import Collection, Iterable, Iterator
from fnmatch import fnmatchcase

from proxy.config.errors import suggestion
from proxy.config.schema import Config, GatewaySettings


def broken_references(config: Config) -> Iterator[tuple[str, str]]:
    providers = config.providers
    for name, gateway in config.gateways.items():
        place = f"gateways.{name}"
        for field, model in gateway.models():
            yield from dangling(f"{place}.{field}", "provider", [provider_of(model)], providers)
        if gateway.fallback_models and not gateway.model:
            yield f"{place}.fallback_models", "there is no `model` to fall back from; add one"
        elif any(map(takes_any, gateway.fallback_models)) and not takes_any(gateway.model):
            yield f"{place}.fallback_models", "`/*` needs a `model` that ends in `/*`; name a model"
        yield from dangling(f"{place}.sources", "source", gateway.sources, config.sources, True)

    holders: dict[str, str] = {}
    for name, key in config.keys.items():
        place = f"keys.{name}.gateways"
        for entry in key.gateways or ():
            if entry.startswith("@"):
                yield from dangling(place, "provider", [provider_of(entry)], providers, True)
            else:
                yield from dangling(place, "gateway", [entry], config.gateways, True)
        if (holder := holders.setdefault(key.digest, name)) != name:
            yield f"keys.{name}.key", f"is the same as key `{holder}`; give each its own"


def dangling(
    place: str, kind: str, names: Iterable[str], known: Iterable[str], globs: bool = False
) -> Iterator[tuple[str, str]]:
    """A glob may match nothing yet, since sources and gateways can be added while running."""
    for name in names:
        if name not in known and not (globs and any(mark in name for mark in "*?[")):
            yield place, f"there is no {kind} `{name}`. {suggestion(name, known)}"


def provider_of(model: str) -> str:
    return model[1:].partition("/")[0]


def takes_any(model: str | None) -> bool:
    """Whether the request says which of the provider's models to use."""
    return bool(model and model.endswith("/*"))


def sources_of(gateway: GatewaySettings, sources: Collection[str]) -> list[str]:
    """In the order that the gateway lists them; a glob's matches, in the order they are defined."""
    names: list[str] = []
    for entry in gateway.sources:
        names += [entry] if entry in sources else [n for n in sources if fnmatchcase(n, entry)]
    return list(dict.fromkeys(names))
