import pytest


def search_workspace(user_client, query):
    return [
        (search_result["type"], search_result["name"])
        for search_result in user_client.list("search", q=query)
    ]


@pytest.mark.parametrize(
    "query",
    ["running", "runs", "runn", "policy", "POL", "cafe", "example", "the café's polic", "q3"],
)
def test_search_matches_stems_and_prefixes(alice, query):
    alice.create("pages", title="Q3", body="The Café’s “policies” on running: see a@example.com")
    alice.create("pages", title="Other", body="Nothing of that")

    assert search_workspace(alice, query) == [("page", "Q3")]


def test_every_kind_is_found_and_name_matches_rank_first(alice, model):
    project = alice.create("projects", name="Apollo", onnie_md="About zebras")
    table = alice.create("tables", name="Zoo", columns=[{"name": "Animal"}], project_id=project.id)
    alice.create(f"{table.path}records", values={"Animal": "A\nzebra"})
    task = alice.create("tasks", title="Feed the zebra", project_id=project.id)
    alice.create(f"{task.path}comments", body="The zebra is fed")
    chat = alice.create_chat()
    chat.run_turn("Hello")
    chat.run_turn("Are zebras horses?")

    first_type, *other_types, last_type = [type for type, _ in search_workspace(alice, "zebras")]
    assert (first_type, last_type) == ("task", "chat")
    assert sorted(other_types) == ["comment", "project", "record"]
    assert alice.list("search", "snippet", q="horse") == ["Are zebras horses?"]
    alice.delete(project)
    assert search_workspace(alice, "zebras") == [("chat", "Hello")]


def test_search_excludes_other_users_chats_and_workspaces(team, call_tool):
    team.member.create_chat().run_turn("A quokka")
    team.outsider.create("pages", title="Quokka")

    assert search_workspace(team.member, "quokka") == [("chat", "A quokka")]
    assert (
        search_workspace(team.admin, "quokka") == search_workspace(team.superuser, "quokka") == []
    )
    assert call_tool(team.member, "explore_search", query="quokka").text.startswith(
        "Nothing matches"
    )
    assert search_workspace(team.outsider, "quokka") == [("page", "Quokka")]
    search_sql = "SELECT * FROM onnie.match_terms(%s, '{quokka}')"
    assert team.outsider.run_sql(search_sql, team.outsider.workspace_id)
    assert team.admin.run_sql(search_sql, team.outsider.workspace_id) == []


@pytest.mark.parametrize("query", ["", "'", "\\", "a & (b | !c):*", "%", "x" * 5000, "😀"])
def test_any_text_can_be_searched_for(alice, query):
    alice.create("pages", title="Plan")

    assert search_workspace(alice, query) == []
