"""Asks a gateway's models for one step: retries, fallbacks, and making room."""

import asyncio
import random
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from connectors.model import ModelEvent, Prompt, ProviderError, Step
from connectors.source import Caller
from proxy.core.deployment import Deployment
from proxy.core.gateway import Gateway
from proxy.core.history import History
from proxy.core.observer import StepReport

BACKOFF_SECONDS = (0.25, 0.75)
MAX_RETRY_AFTER = 8


@dataclass(slots=True)
class Failover:
    deployment: Deployment
    gateway: Gateway
    caller: Caller
    #: `@provider/model` names. One that failed is not tried again in this turn.
    models: Sequence[str]
    history: History

    async def step(self, prompt: Prompt) -> AsyncGenerator[ModelEvent]:
        retries, has_shed, has_retried = 0, False, False
        while True:
            provider, _, name = self.models[0][1:].partition("/")
            model = self.gateway.hosting.wrap_model(self.deployment.providers[provider].model(name))
            report, started = StepReport(self.caller, provider, name), time.perf_counter()
            for observer in self.deployment.observers:
                observer.started(report)
            has_yielded = False
            try:
                async with aclosing(model.step(prompt)) as events:
                    async for event in events:
                        if type(event) is Step:
                            report.usage, report.outcome = event.usage, event.finish_reason
                        has_yielded = True
                        yield event
                return
            except ProviderError as error:
                report.outcome = "error"
                if has_yielded:
                    raise
                failure = error
            finally:
                report.seconds = time.perf_counter() - started
                for observer in self.deployment.observers:
                    observer.ended(report)

            wait = failure.retry_after or 0
            if failure.code == "context_length_exceeded" and not has_shed and self.history.shed():
                has_shed = True
            elif failure.retryable and retries < len(BACKOFF_SECONDS) and wait <= MAX_RETRY_AFTER:
                backoff = BACKOFF_SECONDS[retries] * random.uniform(0.75, 1.25)
                await asyncio.sleep(max(wait, backoff))
                retries += 1
            elif failure.retryable and len(self.models) > 1:
                self.models, retries = self.models[1:], 0
            else:
                failure.is_final = has_retried or not failure.retryable
                raise failure
            has_retried = True
