"""The `toolweave` command."""
