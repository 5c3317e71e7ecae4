"""The configuration of a gateway's shell."""

from connectors.settings import Count, Seconds, Settings, Word


class ShellSettings(Settings):
    #: The tools that become commands. With only `except_tools`, all the others do.
    tools: list[Word] | None = None
    except_tools: list[Word] = []
    max_output: Count = 4096
    timeout: Seconds = 30
    max_workspace_bytes: Count = 8 * 1024 * 1024
