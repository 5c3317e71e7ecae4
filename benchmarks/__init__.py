"""Measures Toolweave, alone and beside its peers. See docs/performance.md."""
