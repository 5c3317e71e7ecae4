"""Measures how well hosted tools do their job, where the rest measures how fast."""
