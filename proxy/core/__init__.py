"""Namespace, loop, restoring and policy. No HTTP and no SQL."""
