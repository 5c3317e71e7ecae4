"""Full-text ranking: BM25 over stemmed words, by SQLite's FTS5."""

import re
import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import pairwise

MAX_QUERY_CHARS, MAX_TERMS = 2000, 100

# Thai, Lao, Khmer, kana, Chinese and Hangul, where spaces do not part the words.
_UNSPACED = "\u0e00-\u0eff\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W_{_UNSPACED}]+")
_CAMEL_WORD = re.compile(r"(?<![A-Za-z0-9])[A-Za-z0-9][a-z0-9]*+[A-Z][A-Za-z0-9]*")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_STOP_WORDS = frozenset(
    """a an and are as at be been by can could do does for from had has have how i if in into is it
    its me my of on or our should so such than that the their them then there these they this those
    to us was we were what when where which who will with would you your""".split()  # noqa: SIM905
)


def terms_of(query: str) -> list[str]:
    """A query's words. Unspaced text gives its characters, and each pair of them as a phrase."""
    terms: list[str] = []
    for word in _WORD.findall(_normal(query[:MAX_QUERY_CHARS]).lower()):
        if _UNSPACED_RUN.match(word):
            terms += [*map(" ".join, pairwise(word)), *word]
        else:
            terms.append(word)
    telling = [term for term in terms if term not in _STOP_WORDS]
    return list(dict.fromkeys(telling or terms))[:MAX_TERMS]


class TextIndex:
    """Rows of text fields, numbered from 0. Use it from one thread at a time."""

    def __init__(self, weights: Sequence[float], rows: Iterable[Sequence[str]] = ()) -> None:
        """`weights` says how much a word counts in each field."""
        fields = ", ".join(f"f{n}" for n in range(len(weights)))
        tokenizer = "porter unicode61 remove_diacritics 2"
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(f"CREATE VIRTUAL TABLE t USING fts5({fields}, tokenize='{tokenizer}')")
        self._insert = f"INSERT INTO t(rowid, {fields}) VALUES (?{', ?' * len(weights)})"
        score = f"-bm25(t, {', '.join(map(str, weights))})"
        self._select = f"SELECT rowid, {score} AS score FROM t WHERE t MATCH ?"
        self._count = 0
        self.add(rows)

    def __del__(self) -> None:
        self._db.close()

    def add(self, rows: Iterable[Sequence[str]]) -> range:
        first = self._count
        numbered = [(n, *map(_indexed, row)) for n, row in enumerate(rows, first)]
        self._db.executemany(self._insert, numbered)
        self._count += len(numbered)
        return range(first, self._count)

    def remove(self, rows: range) -> None:
        self._db.execute("DELETE FROM t WHERE rowid >= ? AND rowid < ?", (rows.start, rows.stop))

    def scores(self, terms: Sequence[str]) -> dict[int, float]:
        """Every row that has any of the terms."""
        return dict(self._db.execute(self._select, (_any_of(terms),)))

    def best(self, terms: Sequence[str], count: int) -> list[int]:
        ranked = f"{self._select} ORDER BY score DESC, rowid LIMIT ?"
        return [row for row, _ in self._db.execute(ranked, (_any_of(terms), count))]


def _any_of(terms: Sequence[str]) -> str:
    # A term holds no quote, so nothing in it is read as query syntax.
    return " OR ".join(f'"{term}"' for term in terms) or '""'


def _indexed(text: str) -> str:
    text = _normal(text)
    return text if text.isascii() else _UNSPACED_RUN.sub(lambda m: f" {' '.join(m[0])} ", text)


def _normal(text: str) -> str:
    """`GitHub` is found as a whole and by its parts."""
    return _CAMEL_WORD.sub(_with_parts, unicodedata.normalize("NFKC", text))


def _with_parts(match: re.Match[str]) -> str:
    parts = _HUMP.sub(" ", match[0])
    return parts if parts == match[0] else f"{parts} {match[0]}"
