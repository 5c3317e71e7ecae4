"""State can follow a streamed call, whose first piece has to say whether the step has any."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing

from connectors.model import CallDelta, Delta, ModelEvent

#: A client cannot act on a call before its step ends, so this delays nothing but the display.
_HELD_SECONDS = 0.25


async def with_late_state(events: AsyncGenerator[ModelEvent]) -> AsyncGenerator[ModelEvent]:
    """Holds the first call back until the step ends, or for a moment if it goes on."""
    held: deque[ModelEvent] = deque()
    is_holding = True

    async def read_on() -> None:
        async for event in events:
            held.append(event)
            if not is_holding:
                break

    async with aclosing(events):
        async for event in events:
            if type(event) is CallDelta and not event.has_state:
                held.append(event)
                break
            yield event
        else:
            return
        reading = asyncio.create_task(read_on())
        try:
            await asyncio.wait([reading], timeout=_HELD_SECONDS)
            is_holding = False
            event.has_state = any(not isinstance(each, Delta) and each.has_state for each in held)
            while held:
                yield held.popleft()
            await reading
        finally:
            reading.cancel()
            await asyncio.gather(reading, return_exceptions=True)
        while held:
            yield held.popleft()
        async for event in events:
            yield event
