from memory.knowledge.word_indexing import index_words
from tests.support.database import get_owner_connection
from tests.support.instance import wait_for

PARAGRAPHS = [f"Rule {index}: " + f"check item {index * 37} twice. " * 12 for index in range(30)]


def list_vector_versions(user_client):
    """A vector that is computed again is a new row, and so has another `xmin`."""
    return set(user_client.run_sql("SELECT passage_id, xmin::text FROM engine_passage_vectors"))


def count_index_rows(user_client):
    """Count as the owner, so that a row which a policy merely hides is counted too."""
    return [
        get_owner_connection()
        .execute(f"SELECT count(*) FROM {table} WHERE scope_id = %s", [user_client.workspace_id])
        .fetchone()[0]
        for table in ("engine_passages", "engine_passage_terms", "engine_passage_vectors")
    ]


def test_an_edit_is_found_at_once_and_embeds_only_what_changed(alice):
    page = alice.create("pages", title="Rules", body="\n\n".join([*PARAGRAPHS, "Feed the okapi."]))
    assert alice.get(f"{alice.workspace_path}/indexing/") == {"pending": 1}
    alice.wait_for_indexing()
    initial_versions = list_vector_versions(alice)

    alice.update(page, body="\n\n".join([*PARAGRAPHS, "Water the ficus."])).raise_for_status()

    assert alice.list("passages", "id", q="ficus") == [page.id]
    assert alice.list("passages", q="okapi") == []
    alice.wait_for_indexing()
    assert len(initial_versions) > 8
    assert len(list_vector_versions(alice) - initial_versions) == 1


def test_trashing_and_restoring_update_the_index(alice):
    table = alice.upload_file("tables/import", b"Animal\nOkapi").json()
    alice.wait_for_indexing()
    initial_counts = count_index_rows(alice)

    alice.api.delete(f"{alice.workspace_path}/tables/{table['id']}/").raise_for_status()
    assert alice.list("passages", q="okapi") == []
    assert count_index_rows(alice) == [0, 0, 0]

    alice.post(f"{alice.workspace_path}/trash/{table['id']}/restore/").raise_for_status()
    assert alice.list("passages", "type", q="okapi") == ["record"]
    alice.wait_for_indexing()
    assert count_index_rows(alice) == initial_counts


def test_undo_removes_the_passages_in_its_own_commit(alice, call_tool):
    result = call_tool(alice, "create_page", title="Plan", body="Buy an okapi.")
    alice.wait_for_indexing()
    assert 0 not in count_index_rows(alice)

    result.undo_execution().raise_for_status()

    assert count_index_rows(alice) == [0, 0, 0]


def test_undo_of_an_edit_removes_its_text_in_its_own_commit(alice, call_tool):
    page = alice.create("pages", title="Plan", body="Buy a ficus.")
    result = call_tool(alice, "update_page", page_id=page.id, title="Okapi")
    assert alice.list("passages", "name", q="okapi") == ["Okapi"]

    result.undo_execution().raise_for_status()

    assert alice.run_sql("SELECT FROM engine_passage_terms WHERE term = 'okapi'") == []
    assert alice.list("passages", "name", q="ficus") == ["Plan"]


def test_a_move_to_a_private_project_hides_the_passages_at_once(alice, bob):
    project = bob.create("projects", name="Secret", visibility="private")
    task = bob.create("tasks", title="Call")
    bob.create(f"{task.path}comments", body="Ask about the okapi.")
    bob.wait_for_indexing()
    assert alice.list("passages", "type", q="okapi") == ["comment"]

    bob.update(task, project_id=project.id, confirm_access_change=True).raise_for_status()

    assert alice.run_sql("SELECT FROM engine_passages") == []
    assert alice.get(f"{alice.workspace_path}/indexing/") == {"pending": 0}
    assert bob.list("passages", "type", q="okapi") == ["comment"]
    assert alice.run_sql("SELECT term FROM engine_passage_terms") == []


def test_vectors_of_another_model_are_replaced(alice):
    alice.create("pages", title="Plan", body="Buy an okapi.")
    alice.wait_for_indexing()

    alice.run_sql("UPDATE engine_passage_vectors SET embedded_by = 'other'")

    [(model,)] = wait_for(
        lambda: alice.run_sql(
            "SELECT embedded_by FROM engine_passage_vectors WHERE embedded_by <> 'other'"
        )
    )
    assert model == "Xenova/all-MiniLM-L6-v2"


def test_an_entry_from_before_a_move_is_indexed_in_the_current_scope(alice, bob):
    project = bob.create("projects", name="Secret", visibility="private")
    page = bob.create("pages", title="Plan", body="Buy an okapi.")
    bob.wait_for_indexing()

    # The entry that remains if the page left the project, and Alice indexed it first.
    bob.run_sql(
        "INSERT INTO engine_indexing_queue (source_type, source_id, workspace_id, scope_id)"
        " VALUES ('page', %s, %s, %s) RETURNING id",
        *(page.id, bob.workspace_id, project.id),
    )
    bob.wait_for_indexing()

    assert alice.list("passages", "id", q="okapi") == [page.id]


def test_edits_share_one_entry_while_they_wait_for_the_embedder(alice):
    page = alice.create("pages", title="Plan")
    for number in range(4):
        alice.update(page, body=f"Buy {number} okapis.").raise_for_status()
        index_words(pause=lambda: None)

    assert len(alice.run_sql("SELECT FROM engine_indexing_queue WHERE stage = 'meaning'")) <= 1


def test_a_passage_returns_404_as_soon_as_its_text_is_removed(alice):
    pages = [alice.create("pages", title="Plan", body="Buy an okapi.") for _ in range(3)]
    passage_ids = {hit["id"]: hit["passage_id"] for hit in alice.list("passages", q="okapi")}

    alice.delete(pages[0]).raise_for_status()
    alice.update(pages[1], body="Buy a ficus.").raise_for_status()
    alice.update(pages[2], body="Buy an okapi.\n").raise_for_status()

    paths = [f"{alice.workspace_path}/passages/{passage_ids[page.id]}/" for page in pages]
    assert [alice.api.get(path).status_code for path in paths] == [404, 404, 200]
