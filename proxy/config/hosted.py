"""The settings of hosted tools."""

from collections.abc import Iterator

from connectors.settings import Settings


class HostedGatewaySettings(Settings):
    """The part of a gateway that turns on hosted tools."""

    def models(self) -> Iterator[tuple[str, str]]:
        return iter(())


class HostedSettings(Settings):
    """The top-level keys that hosted tools share."""
