"""The tools that a gateway or a request turns on by a flag."""
