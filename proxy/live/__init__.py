"""The configuration in force: the file and the stored entries, followed as they change."""

from proxy.live.configuration import LiveConfiguration, open_live
from proxy.live.stored import with_stored_entries

__all__ = ["LiveConfiguration", "open_live", "with_stored_entries"]
