"""Call ids. Nine letters and digits is the one form that every provider takes."""

import re
import secrets
from collections import Counter
from hashlib import blake2b
from string import ascii_letters, digits

_ALPHABET = ascii_letters + digits
_LENGTH = 9


def new_call_id() -> str:
    return _spell(secrets.token_bytes(_LENGTH))


class CallIds:
    """Replaces the ids of one history that a provider would refuse.

    A replacement depends only on what came before it, so the provider's prompt cache holds.
    """

    def __init__(self, accepted: re.Pattern[str], *, unique: bool = False) -> None:
        """`unique` is for a provider that refuses an id which an earlier step used."""
        self._accepted = accepted
        self._unique = unique
        self._uses: Counter[str] = Counter()
        self._replaced: dict[str, str] = {}

    def of_call(self, id: str) -> str:
        self._uses[id] += 1
        if self._accepted.fullmatch(id) and not (self._unique and self._uses[id] > 1):
            return id
        digest = blake2b(f"{self._uses[id]} {id}".encode(), digest_size=_LENGTH).digest()
        self._replaced[id] = _spell(digest)
        return self._replaced[id]

    def of_result(self, id: str) -> str:
        """What the latest call with this id was given."""
        return self._replaced.get(id, id)


def _spell(data: bytes) -> str:
    return "".join(_ALPHABET[byte % len(_ALPHABET)] for byte in data)
