"""Toolweave without audit or metrics. No setting does that, so their cost is found this way."""

from typing import Any

from proxy.cli.main import main
from proxy.core.deployment import Deployment

build = Deployment.__init__


def build_unobserved(self: Deployment, *args: Any, **options: Any) -> None:
    build(self, *args, **options)
    assert self.observers, "there is nothing to switch off"
    self.observers = ()


Deployment.__init__ = build_unobserved  # type: ignore[method-assign]
main()
