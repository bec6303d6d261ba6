import pytest
import yaml

SKILL_MD = """\
---
name: pdf-forms
description: Fills in forms.
allowed-tools: Bash
metadata:
  keywords: form, PDF
---

# Steps
"""
SKILL_FIELDS = ("key", "name", "description", "keywords", "body")


def test_a_skill_round_trips_through_its_file(team):
    fields = {"key": "Über_v1.2", "name": "Yes: no", "keywords": ["a b", "12"], "body": "\n---\nx"}
    skill = team.admin.create("skills", **fields)

    text = team.member.api.get(f"{team.member.workspace_path}/{skill.path}export/").text
    imported_skill = team.outsider.upload_file("skills/import", text.encode(), "SKILL.md").json()

    assert [imported_skill[name] for name in SKILL_FIELDS] == [skill[name] for name in SKILL_FIELDS]
    front_matter = yaml.safe_load(text.split("---")[1])
    assert (front_matter["name"], front_matter["description"]) == ("uber-v1-2", "Yes: no")


@pytest.mark.parametrize(
    "data",
    [
        SKILL_MD.encode(),
        SKILL_MD.replace("\n", "\r\n").encode("utf-16"),
        ("\n" + SKILL_MD.replace("name:", "Name:").replace("form, PDF", "[form, PDF]")).encode(
            "utf-8-sig"
        ),
    ],
)
def test_importing_twice_creates_one_skill(alice, data):
    for _ in range(2):
        alice.upload_file("skills/import", data).raise_for_status()

    [skill] = alice.list("skills")
    assert [skill[name] for name in SKILL_FIELDS] == [
        *("pdf-forms", "Pdf forms", "Fills in forms.", ["form", "PDF"], "# Steps\n")
    ]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("# Steps", "starts with YAML front matter"),
        ("---\ndescription: x\n---\n", "has no name"),
        ("---\nname: a\ndescription: b: c\n---\n", "not valid YAML in line 3"),
        ("---\nname: " + "[" * 9000 + "\n---\n", "not valid YAML"),
        (SKILL_MD + "x" * 2**20, "at most 1 MB"),
    ],
    ids=range(5),
)
def test_an_invalid_file_is_rejected(alice, text, expected_error):
    assert expected_error in alice.upload_file("skills/import", text.encode()).json()["detail"]


def test_a_skill_key_is_unique(alice):
    first_skill = alice.create("skills", name="Weekly update")
    assert first_skill["key"] == "weekly-update"
    assert (
        alice.post(f"{alice.workspace_path}/skills/", name="B", key=first_skill["key"]).status_code
        == 400
    )

    alice.delete(first_skill)
    alice.create("skills", name="B", key=first_skill["key"])
    assert alice.post(f"{alice.workspace_path}/trash/{first_skill.id}/restore/").status_code == 409


def test_changing_a_key_preserves_the_skill_on_its_bots(alice):
    skill = alice.create("skills", name="Tone", key="tone")
    alice.create("skills", name="Tax", key="tax")
    writer = alice.create("bots", name="Writer", allowed_skills=["tone", "tax"])
    trashed_bot = alice.create("bots", name="Trashed", allowed_skills=["tone"])
    unrestricted_bot = alice.create("bots", name="Unrestricted")
    alice.delete(trashed_bot).raise_for_status()

    alice.update(skill, key="voice").raise_for_status()

    assert alice.read(writer)["allowed_skills"] == ["voice", "tax"]
    assert alice.read(unrestricted_bot)["allowed_skills"] is None
    for table in ("engine_bots", "engine_bot_history"):
        rows = alice.run_sql(
            f"SELECT DISTINCT allowed_skills FROM {table} WHERE id = %s", trashed_bot.id
        )
        assert rows == [(["voice"],)]
