"""The server's log: one JSON object a line, on standard error."""

import logging
from datetime import UTC, datetime

from connectors.json import dumps


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = record.msg if isinstance(record.msg, dict) else {"message": record.getMessage()}
        moment = datetime.fromtimestamp(record.created, UTC)
        line = {"time": moment, "level": record.levelname.lower(), "worker": record.process}
        line |= {"logger": record.name, **fields}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return dumps(line)


def log_to_stderr(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("toolweave").setLevel(level)
    # The SDK's lines quote URLs and payloads. Its failures reach the log through their source.
    for name in ("mcp", "client", "httpx2"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    # The logging manual's way to skip, for every line, what the format never shows.
    logging._srcfile = None
    logging.logThreads = logging.logMultiprocessing = False
