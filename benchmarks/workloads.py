"""What is measured, as data. The client, the fakes and each contender all read it.

Every request has a number of its own, its *ticket*, which takes the place of `$ticket`. A tool
answers with `receipt-$ticket`, and the model with `answer-$ticket` once it has seen that.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

Json = dict[str, Any]

KEY = "sk-benchmark-0123456789abcdef0123456789"
MODEL = "gpt-4o-mini"  # A name in the peers' price tables, which spares them a failed look-up.


@dataclass(frozen=True)
class Call:
    """A call that the model makes, and text that its result must hold."""

    tool: str
    arguments: Json
    expect: str = "receipt-$ticket"
    #: How many calls the fake tool server sees because of it.
    served: int = 0


@dataclass(frozen=True)
class Workload:
    name: str
    about: str

    # The client.
    face: Literal["chat", "responses", "messages", "mcp"] = "chat"
    stream: bool = False
    #: Earlier messages, of 2 KB each.
    history: int = 0
    #: Earlier turns that really ran, and whose hidden steps must be restored.
    restored: int = 0
    fields: Json = field(default_factory=dict)

    # The model.
    provider_api: Literal["chat", "responses", "anthropic"] = "chat"
    calls: tuple[Call, ...] = ()
    interpreted: bool = False
    #: The answer's length, and so the number of its chunks.
    words: int = 20
    #: Seconds between chunks.
    pause: float = 0

    # The tools.
    source: Literal["mcp", "handshake", "stdio", "functions"] | None = None
    tools: int = 20
    result_bytes: int = 400
    skills: int = 0
    documents: int = 0

    # Toolweave.
    gateway: Json = field(default_factory=dict)
    store: Literal["sqlite", "postgresql"] = "sqlite"
    stored_turns: int = 0
    observed: Literal["not", "default", "traced"] = "default"

    # Faults.
    #: The share of model calls whose connection is dropped.
    drops: float = 0
    #: What never ends.
    flood: Literal["event", "reply", "list", "pages", "result"] | None = None

    def but(self, name: str, about: str, **changes: Any) -> "Workload":
        return replace(self, name=name, about=about, **changes)

    @property
    def model_calls(self) -> int:
        return 0 if self.face == "mcp" else len(self.calls) + 1 + self.interpreted

    @property
    def tool_calls(self) -> int:
        return sum(call.served for call in self.calls)


ORDER = Call("get_order", {"id": "$ticket", "status": "open", "limit": 5}, served=1)
UNKEPT = {"store": False}
FIND_ORDER = Call("search_tools", {"query": "get an order by its id"}, "get_order")


def shell(name: str, about: str, command: str, served: int = 0, **changes: Any) -> Workload:
    calls = (Call("shell", {"command": command}, served=served),)
    return TOOL.but(name, about, calls=calls, gateway={"shell": {"tools": ["*"]}}, **changes)


def builtin(name: str, about: str, flag: str, *calls: Call, **changes: Any) -> Workload:
    gateway = {"builtin_tools": [flag], "allow_networks": ["127.0.0.1/32"]}
    return Workload(name, about, calls=calls, gateway=gateway, **changes)


PLAIN = Workload("plain", "a small request, relayed")
STREAM = PLAIN.but("stream", "100 chunks, all at once", stream=True, words=100)
LONG = PLAIN.but("long", "100 messages, 200 KB", history=100)
TOOL = Workload("tool", "one MCP round, 20 tools listed", source="mcp", calls=(ORDER,))
TOOL_STREAM = TOOL.but("tool_stream", "the same, then 20 chunks", stream=True)
CATALOG = TOOL.but("catalog", "one round, 120 tools listed", tools=120)
MCP = TOOL.but("mcp", "one `tools/call` through `/mcp`", face="mcp")

#: Run by every contender that can.
COMPARED = [
    PLAIN,
    STREAM,
    LONG,
    TOOL,
    TOOL_STREAM,
    CATALOG,
    MCP,
    TOOL.but("tool_handshake", "`tool`, on a 2025-11-25 server", source="handshake"),
    STREAM.but("stream_paced", "100 chunks, 4 ms apart", pause=0.004),
]

#: How many times cheaper than each peer Toolweave aims to be.
TARGETS = {
    "litellm": dict.fromkeys(["plain", "stream", "long", "tool", "tool_stream", "catalog"], 20),
    "portkey": {"plain": 2, "stream": 2, "long": 2},
    "smg": {"tool": 2, "catalog": 2, "stream": 1, "long": 1},
    "fastmcp": {"mcp": 3},
}


@dataclass(frozen=True)
class Group:
    """Workloads that take turns, so that each can be compared with the first."""

    name: str
    workloads: list[Workload]
    #: The most that any may cost, as a multiple of the first.
    limit: float | None = None


def faces(base: Workload, suffix: str) -> list[Workload]:
    """Responses is told not to keep each reply, since the other two do not."""
    about = f"`{base.name}` on the {{}} face".format
    return [
        base.but(f"chat_{suffix}", about("chat")),
        base.but(f"responses_{suffix}", about("Responses"), face="responses", fields=UNKEPT),
        base.but(f"messages_{suffix}", about("Messages"), face="messages"),
    ]


def provider_apis(base: Workload, suffix: str) -> list[Workload]:
    return [
        base.but(f"to_{api}_{suffix}", f"`{base.name}` with `api: {api}`", provider_api=api)
        for api in ("chat", "responses", "anthropic")
    ]


def sizes(base: Workload, about: str, setting: str, *values: int) -> list[Workload]:
    return [base.but(f"{base.name}_{n}", about.format(n), **{setting: n}) for n in values]


RESTORE = TOOL.but("restore", "a tool round after 10 restored turns", restored=10)
FUNCTION = TOOL.but("function", "", source="functions")
STDIO = TOOL.but("stdio", "", source="stdio")
SKILL = Workload("skills", "", calls=(Call("read_skill", {"skills": ["skill-0"]}, "Step one"),))
DOCUMENTS = Workload(
    "documents", "", calls=(Call("search_handbook", {"query": "zeppelin refund"}, "page-0.md"),)
)
SEARCH = TOOL.but("search", "", calls=(FIND_ORDER, ORDER), gateway={"tool_search": True})
INTERPRETER = TOOL.but(
    "interpreter",
    "",
    interpreted=True,
    gateway={"parameters": {"knownToolHandlerName": "react.v1.selfcall"}},
)
OPEN_URL = builtin("open_url", "", "OpenUrl", Call("open_url", {"url": "$pages/$ticket"}))
REMEMBER = Call("remember", {"text": "Order $ticket is receipt-$ticket."}, "")
RECALL = Call("recall", {"query": "$ticket"})
RESULT = "a result of {:,} bytes"

#: Run by Toolweave alone.
PATHS = [
    Group("history", sizes(LONG, "{:,} messages of 2 KB", "history", 100, 1000), 10),
    Group("restoring", sizes(RESTORE, "a round after {} restored turns", "restored", 5, 50), 10),
    Group("catalog", sizes(CATALOG, "{} tools listed", "tools", 12, 120), 10),
    Group("result", sizes(TOOL, RESULT, "result_bytes", 100_000, 1_000_000), 10),
    Group(
        "naming a user",
        [
            LONG.but("long_anonymous", "`long`"),
            LONG.but(
                "long_user", "with `user`, so turns are looked up", fields={"user": "$ticket"}
            ),
        ],
    ),
    Group("functions", sizes(FUNCTION, RESULT, "result_bytes", 400, 1_000_000)),
    Group("stdio", sizes(STDIO, RESULT, "result_bytes", 400, 1_000_000)),
    Group("/mcp", sizes(MCP, RESULT, "result_bytes", 400, 1_000_000)),
    Group("faces", faces(TOOL, "tool"), 1.3),
    Group("faces, streamed", faces(TOOL_STREAM, "stream"), 1.3),
    Group("faces, long", faces(LONG, "long"), 1.3),
    Group(
        "keeping Responses",
        [
            TOOL.but("unkept", "`tool` with `store: false`", face="responses", fields=UNKEPT),
            TOOL.but("kept", "with `store: true`, the API's default", face="responses"),
        ],
    ),
    Group("provider APIs", provider_apis(TOOL_STREAM, "stream")),
    Group("provider APIs, long", provider_apis(LONG, "long")),
    Group(
        "observing",
        [
            TOOL.but("unobserved", "`tool` without audit or metrics", observed="not"),
            TOOL.but("audited", "with both, as by default"),
            TOOL.but("traced", "and exporting traces", observed="traced"),
        ],
        1.1,
    ),
    Group(
        "a full store",
        sizes(RESTORE, "10 turns restored among {:,} others", "stored_turns", 0, 1_000_000),
        1.1,
    ),
    Group(
        "PostgreSQL",
        [
            TOOL.but("sqlite", "`tool` on SQLite"),
            TOOL.but("postgres", "`tool` on PostgreSQL", store="postgresql"),
            TOOL.but("postgres_50", "after 50 restored turns", store="postgresql", restored=50),
        ],
    ),
    Group("skills", sizes(SKILL, "one read of {} skills", "skills", 5, 500)),
    Group("documents", sizes(DOCUMENTS, "a word that all {:,} files hold", "documents", 20, 2000)),
    Group("tool search", sizes(SEARCH, "a search of {:,} tools, a call", "tools", 20, 2000)),
    Group("interpreter", sizes(INTERPRETER, "one round, {} tools", "tools", 5, 120)),
    Group(
        "shell",
        [
            shell("shell_echo", "one command", "echo receipt $ticket | tr ' ' -"),
            shell("shell_jq", "a tool piped to `jq`", "get_order --id $ticket | jq .receipt", 1),
            shell(
                "shell_jq_large",
                "the same over 1 MB",
                "get_order --id $ticket | jq .receipt",
                1,
                result_bytes=1_000_000,
            ),
        ],
    ),
    Group(
        "built-ins",
        [
            builtin("date_time", "the time", "DateTime", Call("get_date_time", {}, "UTC")),
            builtin(
                "remember",
                "a note kept, then recalled",
                "Remember",
                REMEMBER,
                RECALL,
                fields={"user": "user-$ticket"},
            ),
            builtin(
                "web_search", "ten hits", "WebSearch", Call("web_search", {"query": "$ticket"})
            ),
            *sizes(OPEN_URL, "a page of {:,} bytes", "result_bytes", 5000, 500_000),
            *(
                builtin(
                    f"code_{turns}",
                    f"a JavaScript loop of {turns:,} turns",
                    "Code",
                    Call(
                        "evaluate_code",
                        {"code": f"for (let i = 0; i < {turns}; i++); 'receipt' + '-$ticket'"},
                    ),
                )
                for turns in (10, 1_000_000)
            ),
        ],
    ),
]

FIRST_TOKEN = TOOL.but("first_token", "", calls=(), stream=True, words=2, pause=0.005)
OPEN_STREAM = FIRST_TOKEN.but("open_stream", "", words=12, pause=1)
FLOODS = [
    PLAIN.but("endless_event", "An endless provider event", stream=True, flood="event"),
    PLAIN.but("endless_reply", "An endless provider reply", flood="reply"),
    TOOL.but("endless_list", "An endless tool list", flood="list"),
    TOOL.but("endless_pages", "A tool list with endless pages", flood="pages"),
    TOOL.but("endless_result", "An endless MCP result", flood="result"),
    FUNCTION.but("endless_function", "An endless function result", flood="result"),
    STDIO.but("endless_stdio", "An endless result on stdio", flood="result"),
]
FAULTY = [
    Workload(
        f"faulty_{source}",
        "",
        source=source,
        tools=5,
        calls=(replace(ORDER, tool=f"{source}_get_order"),),
        drops=0.02,
        words=6,
        pause=0.002,
    )
    for source in ("mcp", "handshake", "stdio")
]

TIMED = {w.name: w for w in COMPARED + [w for group in PATHS for w in group.workloads]}
BY_NAME = TIMED | {w.name: w for w in [FIRST_TOKEN, OPEN_STREAM, *FAULTY, *FLOODS]}
