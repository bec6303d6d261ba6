import pytest

from workspaces.core.redaction import Insertion

PRIVATE_TEXT = "Dana earns 90,000 euros a year."


@pytest.mark.parametrize(
    ("old_text", "new_text", "edited_text", "expected_text"),
    [
        ("Old", f"Old\n\n{PRIVATE_TEXT}", f"Old\n\n{PRIVATE_TEXT}\n\nMine", "Old\n\nMine"),
        ("Old", f"Old\n\n{PRIVATE_TEXT}", f"Mine\n\nOld\n\n{PRIVATE_TEXT}", "Mine\n\nOld"),
        ("Old", f"Old\n\n{PRIVATE_TEXT}", f"Old\n\n{PRIVATE_TEXT} Mine", "Old\n\n Mine"),
        ("Old", f"Old\n\n{PRIVATE_TEXT}", "Old\n\nDana makes 90,000 euros a year.", "Old\n\nmakes"),
        (
            "A\n\nB\n\nC",
            f"A\n\nB\n\nC\n\n{PRIVATE_TEXT}",
            f"{PRIVATE_TEXT}\n\nA\n\nB\n\nC",
            "A\n\nB\n\nC",
        ),
        ("A\nB\nC", "A\nB\nC\npin 4417", "pin 4417\nA\nB\nC", "A\nB\nC"),
        ("", PRIVATE_TEXT, f"{PRIVATE_TEXT}\n\nMine\n\n{PRIVATE_TEXT}", "Mine"),
        ("", "# Notes\nPin 7", "# Notes\nPin 7\nMine\n# Notes", "Mine\n# Notes"),
        ("", PRIVATE_TEXT, "We meet twice a year in Porto, as agreed.", None),
        ("Cap: tbd. Ask HR.", "Cap: 90,000. Ask HR.", "Cap: 90,000. Ask IT.", "Cap: . Ask IT."),
        (
            PRIVATE_TEXT,
            f"{PRIVATE_TEXT}\n\nNew",
            f"{PRIVATE_TEXT}\n\nNew\n\nMine",
            f"{PRIVATE_TEXT}\n\nMine",
        ),
        ("计划。", "计划。工资是九万。", "新计划。工资是九万。好", "新计划。好"),
    ],
)
def test_only_the_inserted_words_are_removed(old_text, new_text, edited_text, expected_text):
    assert Insertion(old_text, new_text).remove_from(edited_text) == (expected_text or edited_text)
