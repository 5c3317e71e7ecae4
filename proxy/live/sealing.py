"""Encrypts stored sources and gateways, whose URLs, headers and API keys are secrets."""

import os
import secrets
from base64 import urlsafe_b64encode
from contextlib import suppress
from functools import lru_cache
from hashlib import scrypt
from pathlib import Path
from tempfile import NamedTemporaryFile

from proxy.config.errors import ConfigError
from proxy.config.schema import Config


class Seal:
    """Both methods block, and raise `ConfigError`."""

    def __init__(self, config: Config) -> None:
        self._given = config.secret_key.get_secret_value() if config.secret_key else ""
        database = sqlite_file(config)
        self._file = database and database.with_name(f"{database.name}.key")

    def close(self, plain: bytes) -> bytes:
        from cryptography.fernet import Fernet

        return Fernet(self._key(create=True)).encrypt(plain)

    def open(self, sealed: bytes) -> bytes:
        from cryptography.fernet import Fernet, InvalidToken

        try:
            return Fernet(self._key(create=False)).decrypt(sealed)
        except InvalidToken:
            problem = "is not the one that encrypted it; restore that, or save the entry again"
            raise ConfigError([("secret_key", problem)]) from None

    def _key(self, *, create: bool) -> bytes:
        if self._given or self._file is None:  # PostgreSQL requires a `secret_key`.
            return _stretch(self._given)
        try:
            if create and not self._file.exists():
                _create_once(self._file)
            return _stretch(self._file.read_text(errors="replace").strip())
        except OSError as error:
            problem = f"is not set, and {self._file.name} cannot be used: {error.strerror}"
            raise ConfigError([("secret_key", problem)]) from None


def sqlite_file(config: Config) -> Path | None:
    scheme, _, file = config.store_url.partition(":///")
    return Path(file) if scheme == "sqlite" else None


def _create_once(file: Path) -> None:
    """Owner-only from the first byte, and whole before a rival worker can see it."""
    with NamedTemporaryFile("w", dir=file.parent) as draft, suppress(FileExistsError):
        print(secrets.token_urlsafe(32), file=draft, flush=True)
        os.fsync(draft.fileno())
        file.hardlink_to(draft.name)


@lru_cache(maxsize=4)
def _stretch(secret: str) -> bytes:
    """A `secret_key` may be a mere password."""
    key = scrypt(secret.encode(), salt=b"toolweave entries", n=2**14, r=8, p=1, dklen=32)
    return urlsafe_b64encode(key)
