from tests.support.scripted_model import Call

KOFI, LENA = "kofi.mensah@example.com", "lena.berg@example.com"
KOFI_FILTER = {"column": "Owner", "value": KOFI}
REASSIGNMENT = {
    "filters": [KOFI_FILTER, {"column": "Status", "value": "qualified"}],
    "values": {"Owner": LENA},
}
LEAD_ROWS = [
    ("Alder", KOFI, "Qualified", "10"),
    ("Birch", KOFI, "Qualified", "20.50"),
    ("Cedar", KOFI, "Qualified", "30"),
    ("Dune", KOFI, "Qualified", "40"),
    ("Elm", KOFI, "Qualified", "50"),
    ("Fir <b>", KOFI, "Qualified", "60"),
    ("Gorse", KOFI, "Won", "70"),
    ("Hazel", LENA, "Qualified", "80"),
    ("Ivy", None, "Lost", None),
]


def create_leads_table(user_client, **fields):
    """Kofi has six qualified leads, which is one more than a bot may change without approval."""
    names = ["Name", "Owner", "Status", "Amount"]
    columns = [*({"name": name} for name in names), {"name": "Due", "type": "date"}]
    table = user_client.create("tables", name="Leads", columns=columns, **fields)
    table.records = f"{table.path}records"
    records = [dict(zip(names, row, strict=True)) for row in LEAD_ROWS]
    path = f"{user_client.workspace_path}/{table.records}/batch/"
    user_client.post(path, records=records).raise_for_status()
    return table


def get_initials(user_client, table, **query):
    return "".join(
        values["Name"][0] for values in user_client.list(table.records, "values", **query)
    )


def request_approval(user_client, model, tool, **arguments):
    """Return the chat and the id of its execution, which waits for approval of the call."""
    model.queue_steps(Call(tool, arguments))
    execution = (chat := user_client.create_chat()).run_turn("Go")
    assert execution["reason"] == "awaiting_approval", model.requests[-1]["messages"][-1]
    return chat, execution["id"]


def approve_call(chat, execution_id):
    return chat.wait_for_execution(chat.post_action(execution_id, "approve"))
