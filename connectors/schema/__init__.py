"""A tool's input schema: the form that providers accept, and checking arguments against it."""

from connectors.schema.arguments import ArgumentCheck, argument_check
from connectors.schema.parameters import as_parameters

__all__ = ["ArgumentCheck", "argument_check", "as_parameters"]
