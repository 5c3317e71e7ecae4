"""The messages that the model sees, and which of them the client does not know about."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from connectors.json import Json
from connectors.model import text_of

LEFT_OUT = "[This earlier result was left out to save room. Call the tool again if you need it.]"


@dataclass(slots=True)
class History:
    messages: list[Json] = field(default_factory=list)
    #: Where the results of server-side calls are, oldest first.
    hidden: list[int] = field(default_factory=list)

    def add_step(self, message: Json, results: Sequence[Json], theirs: Container[str] = ()) -> None:
        """`theirs` are the ids of the calls whose results came from the client."""
        self.messages.append(message)
        first = len(self.messages)
        self.messages += results
        self.hidden += [i for i, r in enumerate(results, first) if r["tool_call_id"] not in theirs]

    def cap(self, max_chars: int) -> None:
        """Keep the newest hidden results that fit."""
        for index in reversed(self.hidden):
            max_chars -= len(text_of(self.messages[index]["content"]))
            if max_chars < 0:
                self._leave_out(index)

    def shed(self) -> bool:
        """Leave out every hidden result but those being answered now. Says whether any went."""
        current = len(self.messages)
        while current and self.messages[current - 1]["role"] == "tool":
            current -= 1
        gone = [self._leave_out(index) for index in self.hidden if index < current]
        return any(gone)

    def add_instructions(self, paragraphs: Sequence[str]) -> None:
        """They join the client's own system message, since many models accept only one."""
        text = "\n\n".join(filter(None, paragraphs))
        if not text:
            return
        first = self.messages[0]
        if first["role"] not in ("system", "developer"):
            self.messages.insert(0, {"role": "system", "content": text})
            self.hidden = [index + 1 for index in self.hidden]
        elif isinstance(content := first.get("content"), list):
            self.messages[0] = first | {"content": [{"type": "text", "text": text}, *content]}
        else:
            self.messages[0] = first | {"content": f"{text}\n\n{content}" if content else text}

    def _leave_out(self, index: int) -> bool:
        content = self.messages[index]["content"]
        if isinstance(content, str) and len(content) <= len(LEFT_OUT):
            return False
        self.messages[index] = self.messages[index] | {"content": LEFT_OUT}
        return True
