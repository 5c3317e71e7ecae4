"""One module per provider API, and the interpreter."""
