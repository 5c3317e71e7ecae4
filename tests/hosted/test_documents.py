import json
import random

import pytest

from connectors.tools import documents
from fakes.serving import run_toolweave, wait_for

SOURCES = {"handbook": {"documents": "docs"}}
GUIDE = """\
# Returns

We refund unopened goods.

## Shipping costs

```sh
# not a heading
print-label
```

Labels are free.

# Parking
"""


@pytest.fixture
def search(run_tool):
    return lambda proxy, query: json.loads(run_tool(proxy, "search_handbook", {"query": query}))


def test_passages_come_ranked_with_their_paths(start, write_files, search):
    write_files({"docs/shop/guide.md": GUIDE, "docs/misc.txt": "Goods arrive on Monday."})
    proxy = start(sources=SOURCES)

    assert search(proxy, "How are goods refunded?") == [
        {"path": "shop/guide.md", "heading": "Returns", "text": "We refund unopened goods."},
        {"path": "misc.txt", "heading": "", "text": "Goods arrive on Monday."},
    ]
    assert [hit["heading"] for hit in search(proxy, "label")] == ["Returns > Shipping costs"]
    assert [hit["text"] for hit in search(proxy, "parking")] == ["Parking"]


def test_any_language_and_any_query_is_searchable(start, write_files, search):
    write_files(
        {
            "docs/zh.md": "退货政策：三十天内可以退款。",
            "docs/FR.TXT": "\ufeffLe café\r\nest gratuit.",
            "docs/ru.md": "Возврат товара",
            "docs/hi.md": "वापसी नीति",
        }
    )
    proxy = start(sources=SOURCES)

    for query, path in [("怎么退款", "zh.md"), ("возврат", "ru.md"), ("वापसी", "hi.md")]:
        assert [hit["path"] for hit in search(proxy, query)] == [path]
    assert search(proxy, 'CAFE" OR (f0:* NEAR')[0]["text"] == "Le café\nest gratuit."
    assert search(proxy, "") == search(proxy, "?!\0") == search(proxy, "zebra " * 50_000) == []


def test_changes_to_the_folder_are_picked_up(start, write_files, search, tmp_path, monkeypatch):
    monkeypatch.setattr(documents, "RESCAN_SECONDS", 0)
    write_files({"docs/a.md": "apple pie", "docs/b.md": "apple tart"})
    proxy = start(sources=SOURCES)
    assert len(search(proxy, "apple")) == 2

    (tmp_path / "docs/b.md").unlink()
    write_files({"docs/a.md": "cherry pie", "docs/c.md": "apple cake"})

    wait_for(lambda: [hit["text"] for hit in search(proxy, "apple")] == ["apple cake"])


def test_what_cannot_be_read_is_named_and_the_rest_served(start, write_files, search, tmp_path):
    files = {"docs/ok.md": "word", "docs/old.txt": "word é".encode("cp1252"), "secret.md": "word"}
    write_files(files | {"docs/.git/x.md": "word", "docs/code.py": "word"})
    (tmp_path / "docs/link.md").symlink_to(tmp_path / "secret.md")
    proxy = start(sources=SOURCES | {"gone": {"documents": "nowhere"}})

    report = run_toolweave("check", "--config", proxy.config_path).stdout

    assert [hit["path"] for hit in search(proxy, "word")] == ["ok.md"]
    assert "`old.txt` is not UTF-8 text" in report
    assert "no file `link.md` inside the folder" in report
    assert "its `documents` path is not a folder" in report


def test_passages_are_short_and_lose_nothing():
    rng = random.Random(1)
    for _ in range(100):
        pieces = ["word", " ", ". ", "\n", "\n\n", "字。", "x" * 900]
        text = "".join(rng.choices(pieces, [rng.random() for _ in pieces], k=300))
        passages = list(documents.passages_of(text))
        assert max(map(len, passages)) <= documents.PASSAGE_CHARS
        assert "".join("".join(passages).split()) == "".join(text.split())
