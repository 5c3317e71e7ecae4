"""A running proxy, and the clients that call it."""

import asyncio
from contextlib import aclosing
from dataclasses import dataclass
from pathlib import Path

import httpx
import openai

from proxy.config.loading import load_config
from proxy.store import open_store

_TLS = httpx.create_ssl_context()  # Building one costs more than most tests do.


@dataclass
class RunningProxy:
    url: str
    config_path: Path
    #: A `Served` thread, or a `Popen` whose output is in `log_path`.
    server: object

    @property
    def log_path(self):
        return self.config_path.with_suffix(".log")

    def records(self, prefix):
        """What its store holds under names that start so."""

        async def scan():
            async with aclosing(await open_store(load_config(self.config_path).store_url)) as store:
                return await store.records.scan(prefix)

        return asyncio.run(scan())

    def openai(self, key="unused", **options):
        options = {"max_retries": 0, "timeout": 60} | options
        transport = openai.DefaultHttpxClient(verify=_TLS)
        return openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key, http_client=transport, **options
        )

    def request(self, method, path, key=None, headers=None, **options):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        options = {"headers": headers, "timeout": 60, "verify": _TLS} | options
        return httpx.request(method, self.url + path, **options)

    def post(self, key=None, headers=None, **body):
        """A raw chat request. `model` and `messages` have defaults."""
        body = {"model": "team", "messages": [user("Hello")]} | body
        return self.request("POST", "/v1/chat/completions", key, headers, json=body)

    def chat(self, messages="Hello", *, stream=False, key="unused", model="team", **fields):
        """One turn through the OpenAI SDK, by `create` or `.stream()`. Gives the completion."""
        messages = [user(messages)] if isinstance(messages, str) else messages
        with self.openai(key) as client:
            if not stream:
                return client.chat.completions.create(model=model, messages=messages, **fields)
            with client.chat.completions.stream(model=model, messages=messages, **fields) as events:
                return events.get_final_completion()


def user(text):
    return {"role": "user", "content": text}


def tool_result(call_id, text):
    return {"role": "tool", "tool_call_id": call_id, "content": text}


def client_tool(name):
    parameters = {"type": "object", "properties": {}}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}
