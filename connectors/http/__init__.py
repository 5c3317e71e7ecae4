"""Outbound HTTP. Every connector's requests share one pool, and fail with one exception.

aiohttp makes the connections (names, TLS, proxies), and httptools parses the replies. aiohttp's own
reader spends several Python calls on each HTTP chunk, and a provider sends a chunk for each token.
"""

from connectors.http.endpoint import Endpoint, Http, same_origin
from connectors.http.errors import HttpError, TooLargeError
from connectors.http.reply import Reply

__all__ = ["Endpoint", "Http", "HttpError", "Reply", "TooLargeError", "same_origin"]
