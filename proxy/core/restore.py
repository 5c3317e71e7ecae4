"""Puts the hidden steps of matched turns back into a client's history."""

from dataclasses import dataclass, replace

from connectors.json import Json
from connectors.model import cache_marker, text_of
from proxy.core.approvals import Approval, refuse_if_expired
from proxy.core.errors import invalid
from proxy.core.history import History
from proxy.core.marks import calls_mark, calls_of, text_mark
from proxy.core.matching import Match
from proxy.core.names import accepted_name

# The proxy's own fields, and what SDKs add to a message that they hand back.
_NOT_FOR_PROVIDERS = frozenset(
    {
        "id",
        "conversation_token",
        "servertools",
        "annotations",
        "parsed",
        "parsed_arguments",
        "index",
    }
)


@dataclass(slots=True)
class Restored:
    history: History
    #: Calls that the client has approved or declined. Their results are still to be filled in.
    approvals: list[Approval]


def restore(messages: list[Json], matches: dict[int, Match]) -> Restored:
    restored = Restored(History(), [])
    seen = restored.history.messages
    # The calls since the user last spoke, in case the client kept the hidden steps itself.
    held: set[tuple[str, str]] = set()
    consumed: set[int] = set()
    for index, message in enumerate(messages):
        if message["role"] != "assistant":
            if index not in consumed:
                seen.append(message)
            if held and message["role"] == "user":
                held.clear()
        elif (match := matches.get(index)) and match.body.steps:
            results = _results_after(messages, index)
            consumed.update(results)
            answers = {messages[i]["tool_call_id"]: messages[i] for i in results}
            _expand(restored, match, message, answers, held, index)
            held.clear()
        elif len(message) == 2 and "content" in message:
            seen.append(message)
        else:
            seen.append(_cleaned(message))
            held.update((call.id, call.name) for call in calls_of(message))
    last = next(
        (i for i in reversed(range(len(messages))) if messages[i]["role"] == "assistant"), None
    )
    if last is not None and last not in matches:
        refuse_if_expired(calls_of(messages[last]), last)
    return restored


def _results_after(messages: list[Json], index: int) -> list[int]:
    places = []
    for place in range(index + 1, len(messages)):
        if messages[place]["role"] == "assistant":
            break
        if messages[place]["role"] == "tool":
            places.append(place)
    return places


def _expand(
    restored: Restored,
    match: Match,
    sent: Json,
    answers: dict[str, Json],
    held: set[tuple[str, str]],
    index: int,
) -> None:
    """Add a turn's steps in place of the one message that the client has of it."""
    *earlier, last = match.body.steps
    edited = text_mark(text_of(sent.get("content"))) != match.body.text
    for step in earlier:
        if not held or not held.issuperset((c.id, c.name) for c in calls_of(step.message)):
            message = step.message | {"content": None} if edited else step.message
            restored.history.add_step(message, step.results)

    message = last.message | {"content": sent.get("content")} if edited else dict(last.message)
    calls, results, theirs = _last_calls(restored, match, sent, answers, index)
    message.pop("tool_calls", None)
    if marker := cache_marker(sent):
        message["cache_control"] = marker
    if calls:
        message["tool_calls"] = calls
    elif message.get("content") is None:
        message["content"] = ""
    restored.history.add_step(message, results, theirs)


def _last_calls(
    restored: Restored,
    match: Match,
    sent: Json,
    answers: dict[str, Json],
    index: int,
) -> tuple[list[Json], list[Json], set[str]]:
    """The last step's calls and results in their first order, with the client's edits."""
    body, last = match.body, match.body.steps[-1]
    stored = {call["id"]: call for call in last.message.get("tool_calls") or ()}
    results = {result["tool_call_id"]: result for result in last.results}
    hidden = {(own.id, own.name) for step in body.steps for own in calls_of(step.message)}
    theirs = set()
    for call in calls_of(sent):
        handed = body.handed.get(call.id)
        if handed is None and (call.id, call.name) in hidden:
            continue
        if call.id not in answers:
            param = f"messages[{index}].tool_calls"
            fix = "Follow it with a `tool` message that has this `tool_call_id`"
            raise invalid(param, f"The call `{call.id:.100}` in `{param}` has no result. {fix}.")
        own_id = handed.provider_id if handed else call.id
        results[own_id] = answers[call.id] | {"tool_call_id": own_id}
        if handed and handed.approval is not None:
            (original,) = calls_of({"tool_calls": [stored[own_id]]})
            approval = Approval(call.id, original, handed.approval, results[own_id], match.turn)
            restored.approvals.append(approval)
            continue
        theirs.add(own_id)
        if handed is None or handed.mark != calls_mark([call]):
            edit = replace(call, id=own_id, name=accepted_name(call.name)).as_chat()
            stored[own_id] = stored.get(own_id, {}) | edit
    kept = [call for own_id, call in stored.items() if own_id in results]
    return kept, [results[call["id"]] for call in kept], theirs


def _cleaned(message: Json) -> Json:
    cleaned = _without_extras(message)
    cleaned["content"] = message.get("content")
    if calls := cleaned.pop("tool_calls", None):
        cleaned["tool_calls"] = [_cleaned_call(call) for call in calls]
    elif cleaned["content"] is None:
        cleaned["content"] = ""
    return cleaned


def _cleaned_call(call: Json) -> Json:
    kind = "custom" if call.get("custom") else "function"
    body = _without_extras(call[kind]) | {"name": accepted_name(call[kind]["name"])}
    return _without_extras(call) | {"id": call["id"], "type": kind, kind: body}


def _without_extras(fields: Json) -> Json:
    return {k: v for k, v in fields.items() if v is not None and k not in _NOT_FOR_PROVIDERS}
