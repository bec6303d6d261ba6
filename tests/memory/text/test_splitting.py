import random

from hypothesis import given, settings
from hypothesis import strategies as st

from memory.text.splitting import MAX_CHARACTERS, Segment, split_text

FRAGMENTS = [
    "word ",
    "Stop. ",
    "\n",
    "\n\n",
    "\n# Title\n",
    "```\n",
    "预算。",
    "x" * 700,
    "a b " * 90,
]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join))
def test_segments_are_bounded_substrings_that_cover_the_text(text):
    segments = [segment.text for segment in split_text(text)]

    assert all(segment in text and len(segment) <= MAX_CHARACTERS for segment in segments)
    assert "".join("".join(segments).split()) == "".join(text.split())


def test_an_insertion_changes_only_nearby_segments():
    rng = random.Random(3)
    sentences = [f"Order {rng.random()} is {'very ' * rng.randrange(20)}late." for _ in range(900)]
    original_segments = set(split_text(" ".join(sentences)))

    changed_counts = [
        len(
            set(split_text(" ".join([*sentences[:index], "New text.", *sentences[index:]])))
            - original_segments
        )
        for index in range(0, 900, 45)
    ]

    assert len(original_segments) > 70
    assert max(changed_counts) <= 6
    assert sum(changed_counts) <= 2 * len(changed_counts)


def test_a_segment_has_its_page_and_headings():
    long_line = "A long line of the page. " * 9
    paged_text = (
        f"## Page 1\n\nBalance sheet\n{long_line}\n\n## Page 2\n\n\n## Page 3\n\n{long_line}"
    )
    markdown = f"# Leave\n\n{long_line}\n\n## Sick leave\n\n```\n# Comment\n```\n{long_line}"

    assert list(split_text(paged_text, is_paged=True)) == [
        Segment(f"Balance sheet\n{long_line.strip()}", "Balance sheet", 1),
        Segment(long_line.strip(), "", 3),
    ]
    assert [segment.heading for segment in split_text(markdown)] == ["Leave", "Leave › Sick leave"]
