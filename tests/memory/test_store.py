"""Storing, finding and changing memories, through the API and the tools."""

import pytest

from memory.text.credentials import detect_credential
from tests.memory.steps import capture_system_prompt
from tests.support.clients import ToolCallResult
from tests.support.instance import wait_for
from tests.support.scripted_model import Call
from workspaces.db.transactions import execute_query, open_user_transaction

MEMORY_TEXTS = [
    "Staff get twenty-five days of paid leave a year.",
    "The warehouse in Gdańsk ships on weekdays.",
    "本社は東京にあります。",
    "Склад закрыт по воскресеньям.",
    "المكتب مغلق يوم الجمعة",
    "हमारा कार्यालय दिल्ली में है",
    "본사는 서울에 있습니다",
    "สำนักงานอยู่ที่กรุงเทพ",
    "ቢሮው አዲስ አበባ ነው",
    *(f"Invoice INV-{number} is still open." for number in range(2030, 2060)),
]


def test_search_matches_paraphrases_identifiers_and_non_latin_scripts(alice):
    for text in MEMORY_TEXTS:
        alice.create("memories", content=text)

    for search_text, index in [
        *[("How much vacation do employees have?", 0), ("GDANSK", 1), ("東京", 2), ("склад", 3)],
        *[("الجمعة", 4), ("दिल्ली", 5), ("서울", 6), ("กรุงเทพ", 7), ("አበባ", 8)],
        *[("INV-2041", 20), ("inv2042", 21), ("Has the customer paid INV-2043 yet?", 22)],
    ]:
        assert alice.list("memories", "content", q=search_text, limit=1) == [MEMORY_TEXTS[index]], (
            search_text
        )
    assert len(alice.list("memories", q="anything at all", limit=100)) == len(MEMORY_TEXTS)
    assert alice.list("memories", q="leave", kind="pattern") == []


@pytest.mark.parametrize(
    "text",
    [
        "The wifi password is sunflower.",
        "The password for the staging database is Tr0ub4dor&3",
        "My PIN is 4821",
        "DB_PASS=Xk29fj20s",
        "Stripe key: 9f8e7d6c5b4a39281706f5e4d3c2b1a0",
        "My login is bob / Hunter2!x",
        "Use hunter22 as the password.",
        "api_key=9f8e7d6c5b4a3928",
        "DB_PASSWORD=correcthorse",
        "Log in with admin, password hunter22",
        "Use sk-" + "proj-" + "a1B2" * 8,
        "AKIA" + "A1B2" * 4,
        "ghp_" + "x9" * 18,
        "postgres://app:hunter22@db.example.com/shop",
        "-----BEGIN OPENSSH " + "PRIVATE KEY-----",
        "The card is 4242 4242 4242 4242",
        "Das Passwort ist Sonne2024",
    ],
)
def test_a_credential_is_detected(text):
    assert detect_credential(text)


@pytest.mark.parametrize(
    "text",
    [
        "The password policy asks for 12 characters.",
        "The API key is stored in the vault.",
        "The wifi password is in 1Password.",
        "A password is required.",
        "Pin v2.31 of the SDK.",
        "Our design token is primary-500.",
        "The max token for summaries is 4000.",
        "Passwords are rotated every 90 days.",
        "The secret to good bread is patience.",
        "Each token is about four characters.",
        "Order 4242 4242 4242 4243 shipped.",
        "Commit 9f8e7d6c5b4a39281706f5e4d3c2b1a0 broke the build.",
        "The sk-learn-pipeline-notes page is at https://example.com:8080/a@b",
        "The password reset page is https://example.com/reset",
    ],
)
def test_text_about_credentials_is_not_detected(text):
    assert not detect_credential(text)


@pytest.mark.parametrize(
    ("content", "reason"),
    [("x" * 2001, "2,000"), ("password: hunter22", "credential"), (" ", "empty")],
    ids=["long", "credential", "empty"],
)
def test_a_rejection_reports_its_reason(alice, call_tool, content, reason):
    memory = alice.create("memories", content="y" * 2000)

    for response in (
        alice.post(f"{alice.workspace_path}/memories/", content=content),
        alice.update(memory, content=content),
    ):
        assert (response.status_code, reason in response.text) == (400, True)
    assert reason in call_tool(alice, "remember", content=content).text
    assert alice.list("memories", "content") == ["y" * 2000]


def test_memory_tools_store_retrieve_and_delete_and_can_be_undone(alice, model, call_tool):
    def remember_with_approval(**arguments):
        model.queue_steps(Call("remember", arguments))
        chat = alice.create_chat()
        execution = chat.wait_for_execution(chat.post_action(chat.run_turn("Go")["id"], "approve"))
        return ToolCallResult(chat, execution["id"], chat.list_messages()[-2]["content"])

    old_memory = alice.create("memories", content="Releases go out on Tuesdays.")
    fields = {"content": "Releases go out on Thursdays.", "scope": "workspace"}
    first_result = remember_with_approval(**fields)
    assert old_memory.id in first_result.text
    second_result = remember_with_approval(**fields, replaces=[old_memory.id])

    [new_memory] = alice.list("memories")
    recall_text = call_tool(alice, "recall", query="When do we ship?").text
    assert (new_memory["id"] in recall_text, "Tuesdays" in recall_text) == (True, False)
    forget_result = call_tool(alice, "forget", memory_id=new_memory["id"])
    assert alice.list("memories", q="Thursdays") == []
    for tool_result in (forget_result, second_result):
        assert tool_result.undo_execution().is_success
    assert alice.list("memories", "content", q="Thursdays")[0] == fields["content"]
    assert first_result.undo_execution().is_success
    assert alice.list("memories", "id", q="Releases") == [old_memory.id]
    assert alice.run_sql("SELECT FROM engine_memory_terms WHERE term = 'thursday'") == []


def test_memory_permissions_depend_on_the_role(team):
    admin_memory = team.admin.create("memories", content="The office opens at eight.")
    member_memory = team.member.create("memories", content="The lift is slow.")

    assert team.member.update(admin_memory, content="Nine").status_code == 403
    assert team.member.delete(admin_memory).status_code == 403
    assert team.editor.update(admin_memory, scope="user").status_code == 403
    assert team.member.update(member_memory, content="The lift is broken.").is_success
    assert team.editor.update(member_memory, kind="pattern").is_success
    assert team.admin.list("memories", "content", q="broken", limit=1) == ["The lift is broken."]
    private_fields = {"content": "Nine", "scope": "user", "replaces": [admin_memory.id]}
    assert (
        team.member.post(f"{team.member.workspace_path}/memories/", **private_fields).status_code
        == 400
    )

    new_memory = team.member.create(
        "memories", content="It opens at nine.", replaces=[admin_memory.id]
    )
    assert team.admin.list("memories", "id", replaced_by=new_memory.id) == [admin_memory.id]
    assert team.member.delete(new_memory).is_success
    assert team.member.post(f"{team.member.workspace_path}/{admin_memory.path}restore/").is_success
    assert team.admin.list("memories", "id", q="office opens", limit=1) == [admin_memory.id]


def test_no_other_user_reads_a_personal_memory_or_the_author_of_a_shared_one(
    team, model, call_tool
):
    secret = team.member.create("memories", content="I keep axolotls.", scope="user")
    team.member.create("memories", content="The lift is slow.")
    assert "axolotls" in capture_system_prompt(team.member, model)

    for other_user in (team.admin, team.superuser):
        assert "axolotl" not in capture_system_prompt(other_user, model, "axolotls")
        assert "keep" not in call_tool(other_user, "recall", query="axolotls").text
        assert "not found" in call_tool(other_user, "forget", memory_id=secret.id).text
        assert "keep" not in other_user.get_html("memory/?q=axolotls").partition('id="list"')[2]
        assert len(other_user.get(f"{other_user.workspace_path}/memories/export/")) == 1
        with open_user_transaction(other_user.user.id):
            for table in ("", "_terms", "_sketches", "_contributions"):
                rows = str(execute_query(f"SELECT each::text FROM engine_memory{table} AS each"))
                assert "axolotl" not in rows
                assert str(team.member.user.id) not in rows
            assert execute_query("SELECT FROM engine_user_memory") == []
    assert team.outsider.run_sql("SELECT FROM engine_workspace_memory") == []


def test_a_task_run_and_its_consultations_have_no_personal_memory(alice, model):
    alice.create("memories", content="I keep axolotls.", scope="user", kind="preference")
    alice.create("memories", content="The lift is slow.")
    [superagent], clerk_bot = alice.list("bots", "id"), alice.create("bots", name="Clerk")
    alice.patch(f"{alice.workspace_path}/bots/{superagent}/", accept_delegated_work=True)
    model.queue_steps(
        Call("recall", {"query": "pets"}),
        Call("remember", {"content": "A note"}),
        Call("consult_bot", {"bot_id": clerk_bot.id, "question": "Any pets?"}),
        Call("recall", {"query": "pets"}),
    )
    task = alice.create("tasks", title="Pets", assignee_bot_id=superagent)
    wait_for(lambda: alice.read(task)["status"] == "done")

    assert len(model.bodies) == 6
    assert all(b"lift is slow" in body and b"axolotl" not in body for body in model.bodies)
    assert b"no personal memory" in model.bodies[-1]
    assert "axolotls" in capture_system_prompt(alice, model, bot_id=clerk_bot.id)
