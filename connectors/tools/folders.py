"""Reads the text files of a folder, and nothing outside it. Each `folder` is a resolved path."""

import os
from collections.abc import Iterator
from pathlib import Path

MAX_FILE_BYTES = 16 * 1024 * 1024


def folders_in(folder: Path) -> list[str]:
    """Their names, less hidden ones and the likes of `__MACOSX`. Raises `OSError`."""
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith((".", "__")))


def files_in(folder: Path) -> Iterator[str]:
    """Relative paths in a stable order, less hidden ones. Links to folders are not followed."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        prefix = f"{Path(parent).relative_to(folder).as_posix()}/".removeprefix("./")
        yield from (prefix + name for name in sorted(files) if not name.startswith("."))


def read_inside(folder: Path, relative: str) -> str:
    """Raises `ValueError`, with a message that holds no path of the host."""
    shown = f"`{relative:.200}`"
    try:
        # Without `strict`, the links that follow a loop of links would be left unresolved.
        path = Path(os.path.realpath(folder / relative, strict=True))
        is_inside = path.is_relative_to(folder) and path.is_file()
    except (OSError, ValueError):
        is_inside = False
    if not is_inside:
        # One message for all, so that nothing is learnt about what lies outside.
        raise ValueError(f"there is no file {shown} inside the folder")
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ValueError(f"{shown} is larger than {MAX_FILE_BYTES:,} bytes")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeError:
        text = "\0"
    except OSError as error:
        raise ValueError(f"{shown} cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise ValueError(f"{shown} is not UTF-8 text; save it as UTF-8")
    return text
