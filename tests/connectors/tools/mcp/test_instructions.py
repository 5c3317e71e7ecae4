import pytest


@pytest.mark.parametrize(("excluded", "is_told"), [([], True), (["*"], False)])
def test_a_servers_instructions_come_and_go_with_its_tools(
    start, provider, workshop, excluded, is_told
):
    provider.will("Hi.")
    start(sources={"workshop": workshop("modern")}).post(exclude_tools=excluded)
    assert ("Measure twice." in provider.messages[0]["content"]) is is_told
