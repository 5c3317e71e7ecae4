"""What clients call, and the rules."""

__version__ = "0.1.0"
