"""Wakes whoever has to tell a client that its lists have changed."""

import asyncio


class Changes:
    def __init__(self) -> None:
        #: Set by the next change. Take it before looking at anything, so that none is missed.
        self.next = asyncio.Event()

    def announce(self) -> None:
        self.next.set()
        self.next = asyncio.Event()
