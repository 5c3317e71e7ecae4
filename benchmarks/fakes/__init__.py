"""A provider and tool servers that answer at once, so that the proxy is all that is measured."""
