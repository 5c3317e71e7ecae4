"""What a key may do."""

from collections.abc import Sequence
from functools import cached_property

from connectors.json import Json
from connectors.toolset import Tool
from proxy.config.schema import MIB, KeySettings, Limits
from proxy.core.errors import invalid
from proxy.core.names import Globs, accepted_name

_TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")
# Chat Completions' own fields, less those that make the provider run a tool.
_PUBLIC_FIELDS = frozenset(
    {
        *_TOKEN_LIMITS,
        *("model", "messages", "conversation_token", "stream", "stream_options", "n"),
        *("tools", "tool_choice", "parallel_tool_calls", "response_format", "prediction"),
        *("temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "stop"),
        *("logit_bias", "logprobs", "top_logprobs", "reasoning_effort", "verbosity"),
        *("modalities", "audio", "service_tier", "store", "metadata", "user"),
        *("safety_identifier", "prompt_cache_key", "prompt_cache_retention"),
    }
)


class Key:
    def __init__(self, name: str, settings: KeySettings, limits: Limits) -> None:
        self.name = name
        self.digest = settings.digest
        self.is_public = public = settings.type == "public"
        self.is_admin = settings.type == "admin"
        self.rate_limit = settings.rate_limit or ("60/minute" if public else None)
        body = min(MIB, limits.max_body_bytes) if public else limits.max_body_bytes
        self.max_body_bytes = settings.max_body_bytes or body
        self._max_output_tokens = settings.max_output_tokens or (4096 if public else None)
        self._settings = settings

    # Compiled at first use, since every change of the configuration builds every key anew.
    @cached_property
    def _gateways(self) -> Globs:
        return Globs(["*"] if self._settings.gateways is None else self._settings.gateways)

    @cached_property
    def _allowed(self) -> Globs:
        return Globs(["*"] if self._settings.allow_tools is None else self._settings.allow_tools)

    @cached_property
    def _denied(self) -> Globs:
        return Globs(self._settings.deny_tools)

    @classmethod
    def local(cls, limits: Limits) -> "Key":
        """Stands for whoever calls a proxy that has no keys, and for the command line."""
        return cls("local", KeySettings(key_hash="0" * 64), limits)

    def may_use(self, gateway: str) -> bool:
        return self._gateways.match(gateway)

    def may_call(self, tool: Tool) -> bool:
        if self.is_public:
            return False
        return self._allowed.match(tool.name) and not self._denied.restrict(tool)

    def may_browse(self, source: str, tools: Sequence[Tool]) -> bool:
        """A source's prompts and resources need all of its `tools` allowed, and not all denied."""
        if tools:
            return all(self._allowed.match(t.name) for t in tools) and any(
                map(self.may_call, tools)
            )
        is_denied = self.is_public or self._denied.match(f"{source}/*")
        return self._allowed.match("*") and not is_denied

    def may_see_raw_tool(self, name: str) -> bool:
        names = (name, accepted_name(name))
        return any(map(self._allowed.match, names)) and not any(map(self._denied.match, names))

    def check_fields(self, body: Json) -> None:
        """Refuse what a public key may not ask for."""
        if not self.is_public:
            return
        if refused := [k for k, v in body.items() if k not in _PUBLIC_FIELDS and v is not None]:
            raise invalid(refused[0], f"A public key cannot use `{refused[0]}`. Remove the field.")
        if body.get("n") not in (None, 1):
            raise invalid("n", "A public key gets one choice. Set `n` to 1.")
        if body.get("store"):
            raise invalid("store", "Nothing is stored for a public key. Remove `store`.")

    def cap_output(self, options: Json) -> None:
        if cap := self._max_output_tokens:
            for name in [name for name in _TOKEN_LIMITS if name in options] or ["max_tokens"]:
                # Some providers read 0 and -1 as "no limit".
                asked = options.get(name, cap)
                options[name] = asked if 0 < asked < cap else cap
