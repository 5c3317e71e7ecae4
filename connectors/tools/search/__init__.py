"""Ranks texts, and lets a model find tools instead of being sent them all."""
