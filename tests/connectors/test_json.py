import json
import random

from connectors.json import decode


def test_any_string_reads_as_python_reads_it_with_lone_surrogates_replaced():
    rng = random.Random(0)
    pieces = [r"\ud83d", r"\uDE00", r"\\", "ud83d", r"\"", "é", r"\u00e9", r"\n"]
    for _ in range(2000):
        text = f'"{"".join(rng.choices(pieces, k=rng.randint(0, 8)))}"'

        expected = "".join("\ufffd" if "\ud800" <= c <= "\udfff" else c for c in json.loads(text))

        assert decode(text) == expected
