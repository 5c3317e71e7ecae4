"""What outlives a process, in SQLite or PostgreSQL."""

from proxy.store.store import Store, open_store

__all__ = ["Store", "open_store"]
