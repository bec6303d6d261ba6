"""Creates sample data and lists the path of every page."""

from onnie.setup.demo.populate import populate_workspace
from tests.engine.evaluations.steps import build_case, start_evaluation, wait_for_results
from tests.engine.integrations.documents import attach_file, build_pdf
from tests.memory.steps import (
    build_extraction_reply,
    build_memory_candidate,
    build_review_reply,
    run_learning,
)
from tests.support.scripted_model import Call, Completion
from tests.workspaces.archives.steps import run_import
from workspaces.db.transactions import open_user_transaction

PUBLIC_PATHS = ["/login/", "/password/reset/", "/password/reset/a/b/", "/join/gone/", "/nowhere/"]
SAMPLE_CODE = """
rows = [{"Month": m, "Sales": s} for m, s in zip(["Jan", "Feb", "Mar", "Apr"], [12, 19, 15, 24])]
chart("bar", rows, "Month", "Sales", title="Sales by month")
table(rows, title="Sales")
"""


def populate_pages(user_client, model):
    with open_user_transaction(user_client.user.id):
        populate_workspace(user_client.member)
    user_client.upload_file("files", b"The fee is 40.", "Fees.txt")
    user_client.create("templates", title="Weekly report", schedule="0 9 * * 1")
    user_client.delete(user_client.create("pages", title="Old notes"))
    chat = user_client.create_chat()
    chat_file = attach_file(chat, "Sales.csv", b"Month,Sales\nJan,12").json()
    model.queue_steps(
        Call("run_code", {"code": SAMPLE_CODE}), Completion("April was the best month.")
    )
    chat.run_turn("Chart our sales by month")
    model.queue_steps(
        Completion("Noted."),
        build_extraction_reply(build_memory_candidate("Sales are counted without VAT.")),
        build_review_reply("nothing"),
    )
    chat.run_turn("Sales are counted without VAT.")
    run_learning(chat)

    kinds = (
        "projects",
        "pages",
        "tables",
        "tasks",
        "files",
        "bots",
        "templates",
        "memories",
        "skills",
    )
    ids = {kind: user_client.list(kind, "id")[0] for kind in kinds}
    body = f"## Source\n[Parent](ref:page:{ids['pages']})"
    ids["subpage"] = user_client.create("pages", title="Part", body=body, parent_id=ids["pages"]).id
    pdf = build_pdf(["Welcome."], ["The mooring fee is 40 euros."], ["Goodbye."])
    user_client.upload_file("files", pdf, "Handbook.pdf")
    passage_url = user_client.list("passages", "url", q="mooring")[0]
    run_import(user_client, {"Imported.md": "[Missing](Missing.md)"})
    evaluation = start_evaluation(user_client, build_case("Greet", expect={"reply": ["Hello"]}))
    ids["evaluations"] = wait_for_results(user_client, evaluation)[0].id
    workspace_paths = """
        bots/{bots}/evaluations/ evaluations/{evaluations}/?case=0
        . board/ inbox/ trash/ members/ account/ usage/ tools/ projects/ projects/{projects}/
        archives/ activity/ projects/{projects}/activity/
        audit-log/ pages/?view=recent pages/?expanded={pages} pages/{pages}/move/ pages/{subpage}/
        pages/ pages/new/ pages/{pages}/ pages/{pages}/history/ tables/ tables/new/ tables/import/
        tables/{tables}/ tables/{tables}/edit/ tasks/new/ tasks/{tasks}/ tasks/{tasks}/edit/ files/
        files/{files}/ bots/ bots/{bots}/ templates/ templates/new/ templates/{templates}/ memory/
        memory/{memories}/ search/results/?q=fee
    """
    admin_paths = """
        . engine/bot/ engine/bot/add/ engine/bot/{bots}/preview/ engine/bot/{bots}/history/
        engine/skill/ engine/skill/{skills}/change/ workspaces/project/{projects}/change/
        workspaces/member/
    """
    return [
        f"/chats/{chat.id}/",
        f"/chats/{chat.id}/files/{chat_file['id']}/",
        passage_url,
        *(
            f"/w/{user_client.workspace_id}/{path.strip('.')}"
            for path in workspace_paths.format_map(ids).split()
        ),
        *(f"/admin/{path.strip('.')}" for path in admin_paths.format_map(ids).split()),
        *("/w/new/", "/password/", "/api/docs/"),
    ]
