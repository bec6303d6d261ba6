import pytest
from django.core.exceptions import ValidationError

from engine.formats import bot_md

pytestmark = pytest.mark.usefixtures("cancel_task_runs")


def test_a_bot_round_trips_through_its_file_to_another_workspace(team):
    fields = {"name": "No: 1", "avatar": "📁", "onnie_md": "---\n\nI file.\n", "allowed_tools": []}
    fields |= {"allowed_skills": ["a", "all"], "accept_delegated_work": True}
    bot = team.admin.create("bots", **fields)
    file = team.member.api.get(f"{team.member.workspace_path}/{bot.path}export/").content

    for _ in range(2):
        imported_bot = team.outsider.upload_file("bots/import", file, "bot.md").json()

    assert {name: imported_bot[name] for name in fields} == fields
    assert len(team.outsider.list("bots")) == 2
    assert team.member.upload_file("bots/import", file, "bot.md").status_code == 403


def test_a_handwritten_file_is_parsed():
    text = "\ufeff---\r\nName: Clerk\r\nAllowed-Tools: recall, forget\r\nis_active: No\r\n---\r\nHi"

    assert bot_md.parse_bot(text.encode()) == {
        "name": "Clerk",
        "allowed_tools": ["recall", "forget"],
        "is_active": False,
        "onnie_md": "Hi",
    }


@pytest.mark.parametrize(
    ("line", "expected_error"),
    [
        ("tools: [recall]", "no setting “tools”"),
        ("allowed_tools:", "all, none"),
        ("is_active: ja", "true"),
    ],
)
def test_an_ambiguous_setting_is_rejected(line, expected_error):
    with pytest.raises(ValidationError, match=expected_error):
        bot_md.parse_bot(f"---\nname: Clerk\n{line}\n---\n".encode())
