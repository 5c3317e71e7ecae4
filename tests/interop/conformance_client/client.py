"""The client that the conformance suite starts: one MCP source, used for all that it offers."""

import asyncio
import json
import os
import sys
from dataclasses import dataclass, replace

from connectors.http import Http
from connectors.source import Caller, InputRequired
from connectors.tools.mcp import open_mcp
from connectors.tools.settings import McpHttpSettings

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
SAMPLES = {"number": 2, "integer": 2, "string": "text", "boolean": True}


@dataclass
class User:
    """Stands where an MCP client of the proxy would, and accepts each form as it comes."""

    answers: dict | None = None
    state: str | None = None
    wants_progress = False
    log_level = None

    @property
    def elicitation(self):
        return {}


def fill(schema):
    properties = schema.get("properties", {})
    return {
        name: field.get("default", SAMPLES.get(field.get("type")))
        for name, field in properties.items()
        if "default" in field or field.get("type") in SAMPLES
    }


async def call(source, name, arguments, caller):
    try:
        return await source.call(name, arguments, caller)
    except InputRequired as asked:
        answers = {
            id: {"action": "accept", "content": fill(question["params"]["requestedSchema"])}
            for id, question in asked.questions.items()
        }
        return await source.call(name, arguments, replace(caller, peer=User(answers, asked.state)))


async def exercise(source):
    caller = Caller("key", "gateway", peer=User())
    schemas = {tool["name"]: tool["inputSchema"] for tool in (await source.list_tools(None)).tools}
    calls = [(each["name"], each["arguments"]) for each in CONTEXT.get("toolCalls", ())]
    if "json_schema_echo" in schemas:
        calls = [("json_schema_echo", {"schema": schemas["json_schema_2020_12_tool"]})]
    if os.environ["MCP_CONFORMANCE_SCENARIO"] != "json-schema-ref-no-deref":
        for name, arguments in calls or [(name, fill(s)) for name, s in schemas.items()]:
            print(name, await call(source, name, arguments, caller))
    for kind, method, key in (("prompts", "get", "name"), ("resources", "read", "uri")):
        for entry in (await source.request(f"{kind}/list", {}, caller) or {}).get(kind, ()):
            print(await source.request(f"{kind}/{method}", {key: entry[key]}, caller))


async def main():
    oauth = {name: CONTEXT[name] for name in ("client_id", "client_secret") if name in CONTEXT}
    http = Http(2**24)
    source = open_mcp("suite", McpHttpSettings(url=sys.argv[1], oauth=oauth or None), http)
    try:
        await exercise(source)
    finally:
        await source.aclose()
        await http.aclose()


asyncio.run(main())
