"""One module per kind of source, and the toolset wrappers."""
