"""Writes a row for each tool call, and adds each turn's tokens to the totals."""

import time

from proxy.core.observer import CallReport, Observer, Report, TurnReport
from proxy.observe.settings import AuditSettings
from proxy.observe.tokens import tokens_of
from proxy.store.audit import Audit, Call

_LONGEST_ARGUMENTS = 16_384


class Auditor(Observer):
    def __init__(self, audit: Audit, settings: AuditSettings) -> None:
        self._audit = audit
        self.configure(settings)

    def configure(self, settings: AuditSettings) -> None:
        self._keeps_arguments = settings.arguments
        self._audit.days = settings.days

    def ended(self, report: Report) -> None:
        caller = report.caller
        if type(report) is TurnReport:
            self._audit.add_usage(caller.key, caller.gateway, *tokens_of(report.usage))
        elif type(report) is CallReport:
            call = Call(
                time.time() - report.seconds,
                caller.key,
                caller.user or "",
                caller.gateway,
                report.source,
                report.tool,
                report.outcome,
                report.seconds,
                _cut(report.arguments) if self._keeps_arguments else None,
            )
            self._audit.add_call(call)


def _cut(arguments: str) -> str:
    excess = len(arguments) - _LONGEST_ARGUMENTS
    if excess <= 0:
        return arguments
    return f"{arguments[:_LONGEST_ARGUMENTS]}… [{excess} more characters]"
