"""The admin API."""

from proxy.api.admin.routing import routes

__all__ = ["routes"]
