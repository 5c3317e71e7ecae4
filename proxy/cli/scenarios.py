"""`toolweave test`: runs prompts against a gateway, and checks the calls and the answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from connectors.json import Json, decode, dumps
from connectors.settings import Settings, Text, Word
from connectors.toolset import Call
from proxy.cli import terminal
from proxy.cli.conversation import Conversation
from proxy.cli.local import choose_gateway, connected
from proxy.config.errors import ConfigError
from proxy.config.files import read_file
from proxy.config.loading import validate
from proxy.config.schema import Config
from proxy.core.errors import ProxyError
from proxy.core.events import Finished, ServerCall
from proxy.core.names import Globs

MAX_TURNS = 20


class ExpectedCall(Settings):
    tool: Word
    arguments: Json = Field(default_factory=dict)


class Expectation(Settings):
    calls: list[Word | ExpectedCall] = Field(default_factory=list)
    no_calls: list[Word] = Field(default_factory=list)
    answer_contains: list[Text] = Field(default_factory=list)
    answer_matches: re.Pattern[str] | None = None


class Scenario(Settings):
    name: Word
    gateway: Word | None = None
    user: Word | None = None
    prompt: Word
    tools: list[Json] = Field(default_factory=list)
    client_results: dict[Word, Any] = Field(default_factory=dict)
    expect: Expectation


class ScenarioFile(Settings):
    gateway: Word | None = None
    scenarios: Annotated[list[Scenario], Field(min_length=1)]


async def run_scenarios(config: Config, path: Path) -> int:
    data = read_file(path)
    try:
        file = validate(ScenarioFile, data)
    except ConfigError as error:
        raise ConfigError(error.problems, str(path)) from None
    failed = 0
    async with connected(config, stored=False) as deployment:
        for feed in deployment.feeds.values():
            if feed.error:
                terminal.warning(f"Source `{feed.name}` is unavailable: {feed.error}")
        for scenario in file.scenarios:
            model = scenario.gateway or file.gateway or choose_gateway(config, None)
            fields = {"model": model, "tools": scenario.tools, "user": scenario.user}
            calls: list[Call] = []
            try:
                answer = await _play(scenario, Conversation(deployment, fields), calls)
                faults = list(_faults(scenario.expect, calls, answer))
            except (ProxyError, LookupError) as error:
                answer, faults = "", [str(error)]
            _report(scenario, faults, calls, answer)
            failed += bool(faults)
    terminal.out.print(f"\n{len(file.scenarios) - failed} passed, {failed} failed")
    return 1 if failed else 0


async def _play(scenario: Scenario, conversation: Conversation, calls: list[Call]) -> str:
    messages: list[Json] = [{"role": "user", "content": scenario.prompt}]
    for _ in range(MAX_TURNS):
        async for event in conversation.send(messages):
            if isinstance(event, ServerCall) and event.result is None:
                calls.append(event.call)
            elif isinstance(event, Finished):
                answer = event.answers[0]
        if not answer.calls:
            return answer.text
        calls += answer.calls
        messages = [_canned_result(scenario, call) for call in answer.calls]
    raise LookupError(f"The model gave no answer in {MAX_TURNS} turns.")


def _canned_result(scenario: Scenario, call: Call) -> Json:
    if call.name not in scenario.client_results:
        raise LookupError(f"The model called `{call.name}`. Give its result in `client_results`.")
    result = scenario.client_results[call.name]
    content = result if isinstance(result, str) else dumps(result)
    return {"role": "tool", "tool_call_id": call.id, "content": content}


def _faults(expect: Expectation, calls: list[Call], answer: str) -> Iterator[str]:
    unmatched = list(calls)
    wanted = [ExpectedCall(tool=each) if isinstance(each, str) else each for each in expect.calls]
    # The most demanding first, so that a looser one does not use up their call.
    for expected in sorted(wanted, key=lambda each: -len(each.arguments)):
        if found := next((call for call in unmatched if _fits(call, expected)), None):
            unmatched.remove(found)
        else:
            detail = f" with {dumps(expected.arguments)}" if expected.arguments else ""
            yield f"Expected a call of `{expected.tool}`{detail}."
    for name in dict.fromkeys(call.name for call in calls):
        if Globs(expect.no_calls).match(name):
            yield f"Expected no call of `{name}`."
    for text in expect.answer_contains:
        if text.casefold() not in answer.casefold():
            yield f"Expected the answer to contain {text!r}."
    if expect.answer_matches and not expect.answer_matches.search(answer):
        yield f"Expected the answer to match {expect.answer_matches.pattern!r}."


def _fits(call: Call, expected: ExpectedCall) -> bool:
    given = {}
    with suppress(ValueError, TypeError):
        given = dict(decode(call.arguments))
    return call.name == expected.tool and expected.arguments.items() <= given.items()


def _report(scenario: Scenario, faults: list[str], calls: list[Call], answer: str) -> None:
    verdict = terminal.plain("FAIL", "bold red") if faults else terminal.plain("pass", "green")
    terminal.out.print(verdict, terminal.plain(scenario.name))
    if faults:
        seen = [f"called: {call.name} {terminal.brief(call.arguments)}" for call in calls]
        for line in (*faults, *seen, f"answer: {terminal.brief(answer, 400)}"):
            terminal.out.print(terminal.plain(f"     {line}"), soft_wrap=True)
