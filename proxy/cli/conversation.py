"""A conversation with a gateway from inside a command."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from connectors.json import Json
from proxy.core.deployment import Deployment
from proxy.core.events import Event, Finished
from proxy.core.ids import new_token
from proxy.core.turn import Arrival, begin_turn


@dataclass
class Conversation:
    deployment: Deployment
    #: The request fields of every turn, `model` among them.
    fields: Json
    messages: list[Json] = field(default_factory=list)
    token: str = field(default_factory=new_token)

    async def send(self, messages: list[Json]) -> AsyncIterator[Event]:
        """The messages join the history only if their turn ends well."""
        history = [*self.messages, *messages]
        # Only a stream has an event for each call, and commands show them.
        body = self.fields | {"messages": history, "conversation_token": self.token, "stream": True}
        arrival = Arrival(self.deployment.local_key, "cli", body, b"", {})
        async for event in (await begin_turn(self.deployment, arrival)).run():
            if isinstance(event, Finished):
                self.messages = [*history, event.answers[0].as_chat()]
            yield event
