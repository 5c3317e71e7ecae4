"""`toolweave chat`."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

from connectors.json import Json
from connectors.model import Delta
from connectors.toolset import Call
from proxy.cli import terminal
from proxy.cli.conversation import Conversation
from proxy.cli.local import choose_gateway, connected
from proxy.cli.transcript import Transcript
from proxy.config.schema import Config
from proxy.core.errors import ProxyError
from proxy.core.events import Finished, ServerCall


def run_chat(config: Config, model: str | None, message: str | None) -> int:
    model = model or choose_gateway(config, None)
    # The prompt blocks between runs of the loop, so Ctrl-C and line editing work as usual.
    with asyncio.Runner() as runner:
        stack = AsyncExitStack()
        deployment = runner.run(
            stack.enter_async_context(connected(config, stored=True, gateway=model))
        )
        try:
            deployment.route(deployment.local_key, model)
            conversation = Conversation(deployment, {"model": model})
            if message is not None:
                _exchange(runner, conversation, message)
            else:
                _converse(runner, conversation)
        finally:
            runner.run(stack.aclose())
    return 0


def _converse(runner: asyncio.Runner, conversation: Conversation) -> None:
    terminal.out.print("Type a message. Ctrl-D ends the chat.", style="dim")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if line := input("you> ").strip():
                before = conversation.messages
                try:
                    _exchange(runner, conversation, line)
                except ProxyError as error:
                    conversation.messages = before
                    terminal.problem(str(error))
    terminal.out.print()


def _exchange(runner: asyncio.Runner, conversation: Conversation, text: str) -> None:
    """You play the client: its tools' results, and approvals, are typed in."""
    messages: list[Json] = [{"role": "user", "content": text}]
    while calls := runner.run(_show_turn(conversation, messages)):
        messages = []
        for call in calls:
            Transcript().call(call.name, call.arguments, "you")
            messages.append({"role": "tool", "tool_call_id": call.id, "content": input("result> ")})


async def _show_turn(conversation: Conversation, messages: list[Json]) -> Sequence[Call]:
    transcript, calls = Transcript(), list[Call]()
    async for event in conversation.send(messages):
        match event:
            case Delta(text):
                transcript.text(text)
            case ServerCall(call, source, None):
                transcript.call(call.name, call.arguments, source)
            case ServerCall(call):
                transcript.result(call.name, event.output, failed=event.state == "Failed")
            case Finished(answers):
                calls += answers[0].calls
    transcript.end_line()
    return calls
