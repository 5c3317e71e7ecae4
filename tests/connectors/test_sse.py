import random

from connectors.sse import EventReader


def test_any_framing_in_any_reads_gives_the_same_events():
    for seed in range(2000):
        rng = random.Random(seed)
        words = ["{}", "é🙂", "a\u2028b", "data: x", ": y", "a\x0bb", "[DONE]"]
        events = [rng.choices(words, k=rng.randint(1, 3)) for _ in range(rng.randrange(6))]
        lines = []
        for event in events:
            lines += rng.choice([[], [":"], [": ping", ""], ["event: x", "id: 1"], ["data:", ""]])
            lines += [f"data:{rng.choice(['', ' '])}{line}" for line in event] + [""]
        if rng.random() < 0.2:
            lines = lines[:-1]
        end = rng.choice(["\n", "\r\n", "\r"])
        wire = "".join(line + end for line in lines).encode(rng.choice(["utf-8", "utf-8-sig"]))

        reader, found = EventReader(), []
        while wire:
            size = rng.choice([1, 1, 2, 5, 50])
            found += reader.feed(wire[:size])
            wire = wire[size:]
        assert found + reader.end() == ["\n".join(event).encode() for event in events], seed


def test_an_event_that_was_cut_short_is_not_given():
    reader = EventReader()
    assert reader.feed(b'data: 1\n\ndata: {"a') + reader.end() == [b"1"]
