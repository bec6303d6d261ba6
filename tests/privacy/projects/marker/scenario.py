"""A workspace whose private project has a marker in every kind of item."""

import random
import re
from uuid import uuid4

from engine.executions.task_status import enqueue_owner_email
from tests.engine.steps import get_task_thread, wait_for_task_status
from tests.privacy.projects.steps import add_project_member, get_user_id
from tests.support.clients import Resource
from tests.support.instance import wait_for
from tests.support.scripted_model import Call, Completion
from tests.workspaces.archives.steps import run_export, run_import

# The finding for a response that differs between a hidden id and a missing one.
EXISTENCE_MARKER = "existence"
ENTITY_KINDS = ("project", "page", "table", "task", "file")
# URL segments and field names whose kind is not their singular form.
KINDS_BY_NAME = {
    "w": "workspace",
    "orphaned-projects": "project",
    "schedule_id": "template",
    "imports": "archive-import",
    "exports": "archive-export",
    **dict.fromkeys(["parent", "parent_id", "expanded"], "page"),
    **dict.fromkeys(["memories", "learned", "replaces", "replaced_by"], "memory"),
}
# These parameters cannot identify an item of a project.
UNRELATED_KINDS = (
    *("budget", "skill", "mcp-server", "token", "invitation", "reset", "setup", "join"),
    "evaluation",
)
YEARLY_SCHEDULE = {"schedule": "0 9 1 1 *"}
VOLATILE_TEXT_PATTERN = re.compile(
    r"""[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12} | term[b-w]{12}
    | \b[A-Za-z0-9]{64}\b | nonce="[^"]*" | <time.*?</time> | \d{4}-\d\d-\d\dT[\d:.]+""",
    re.VERBOSE,
)


def get_kind(name):
    """Return the kind of item that the URL segment or field `name` identifies."""
    return KINDS_BY_NAME.get(name) or re.sub("(_ids?|s)$", "", name)


def is_equivalent_text(first_text, second_text):
    return VOLATILE_TEXT_PATTERN.sub("*", first_text) == VOLATILE_TEXT_PATTERN.sub("*", second_text)


def generate_search_term():
    """Consonants only, so that search neither splits nor stems it."""
    return "term" + "".join(random.choices("bcdfghjklmnpqrtvw", k=12))


class Scenario:
    """A marker is `search_term`, which probes send, and a secret word that ends in its kind."""

    def __init__(self, project_member, model, mailbox, web):
        self.project_member = project_member
        self.model, self.mailbox, self.web = model, mailbox, web
        self.search_term, self.secret = generate_search_term(), f"marker{uuid4().hex[:8]}"
        self.non_members = {
            "admin": project_member.add_member("admin", operator=True),
            "member": project_member.add_member("member"),
            "viewer": project_member.add_member("viewer"),
            "former member": project_member.add_member("editor"),
        }
        self.bot = project_member.create("bots", name="Clerk", accept_delegated_work=True)
        self.hidden_ids, self.chats, self.ignored_queries = {}, {}, set()
        former_member = self.non_members["former member"]
        self.project = self.create_project(self.build_marker("project"), "context")
        self.create_project("Hiring", "scope")  # For scoping by a name that a probe can send.
        entry = add_project_member(project_member, self.project, former_member)
        self.create_hidden_items(former_member)
        self.create_chats(former_member)
        self.export_ids = {former_member: run_export(former_member).id}
        project_member.delete(entry).raise_for_status()
        self.run_hidden_task()
        self.visible_ids = self.create_visible_items()
        self.create_archive_jobs()
        project_member.wait_for_indexing()
        self.hidden_passages = dict(
            project_member.run_sql(
                "SELECT id::text, source_type FROM engine_passages WHERE scope_id = %s",
                self.project.id,
            )
        )
        self.hidden_ids["passage"] = next(iter(self.hidden_passages))

    def build_marker(self, kind):
        return f"{self.search_term} {self.secret}{kind}"

    def find_markers(self, text):
        return set(re.findall(f"{self.secret}([a-z]+)", text))

    def replace_hidden_values(self, text):
        """Replace the hidden ids and the search term in `text` with values that match nothing."""
        for id in self.hidden_ids.values():
            text = text.replace(id, str(uuid4()))
        return text.replace(self.search_term, generate_search_term())

    def compare_responses(self, hidden_text, missing_text):
        is_equal = is_equivalent_text(hidden_text, missing_text)
        return self.find_markers(hidden_text + missing_text) | (
            set() if is_equal else {EXISTENCE_MARKER}
        )

    def list_ids(self, user_client, kind):
        chat, execution_id = self.chats[user_client]
        visible_ids = self.visible_ids | {"chat": chat.id, "execution": execution_id}
        if export_id := self.export_ids.get(user_client):
            visible_ids["archive-export"] = export_id
        ids = [ids[kind] for ids in (visible_ids, self.hidden_ids) if kind in ids]
        assert ids, f"Add an id for {kind!r} to Scenario, or list it in UNRELATED_KINDS."
        return ids

    def format_references(self, get_name):
        return " ".join(
            f"[{get_name(kind)}](ref:{kind}:{self.hidden_ids[kind]})" for kind in ENTITY_KINDS
        )

    def create_project(self, name, context_kind):
        fields = {"name": name, "onnie_md": self.build_marker(context_kind)}
        return self.project_member.create("projects", visibility="private", **fields)

    def create_hidden_items(self, author):
        """`author` writes them, so that having created an item is shown to grant no access."""
        marker, parent = self.build_marker, {"project_id": self.project.id}
        page = author.create("pages", title=marker("page"), body=marker("history"), **parent)
        author.update(page, body=marker("body")).raise_for_status()
        self.subpage = author.create("pages", title=marker("subpage"), parent_id=page.id)
        sheet = f"{marker('column')}\n{marker('record')}\n".encode()
        response = author.upload_file("tables/import", sheet, f"{marker('import')}.csv", **parent)
        table = Resource(response.raise_for_status().json(), "tables")
        # An import is visible only to its author, so the project's member needs one too.
        upload_arguments = (sheet, f"{marker('import')}.csv")
        self.project_member.upload_file(
            "tables/import", *upload_arguments, table_id=table.id
        ).raise_for_status()
        author.update(table, name=marker("table")).raise_for_status()
        self.task = author.create(
            "tasks", title=marker("task"), description=marker("description"), **parent
        )
        for actor, assignee in [(self.project_member, author), (author, self.project_member)]:
            actor.update(self.task, assignee_user_id=get_user_id(assignee)).raise_for_status()
        assert author.list("inbox", "title") == [marker("task")]
        self.comment = author.create(f"{self.task.path}comments", body=marker("comment"))
        upload_arguments = (marker("content").encode(), f"{marker('file')}.txt")
        file = (
            author.upload_file("files", *upload_arguments, task_id=self.task.id)
            .raise_for_status()
            .json()
        )
        author.delete(trashed_page := author.create("pages", title=marker("trash"), **parent))
        self.hidden_ids |= {
            "project": self.project.id,
            "member": author.list(f"{self.project.path}members", "id")[0],
            "page": page.id,
            "version": page["version"],
            "table": table.id,
            "import": table["import_id"],
            "record": author.list(f"{table.path}records", "id")[0],
            "task": self.task.id,
            "comment": self.comment.id,
            "file": file["id"],
            "template": author.create(
                "templates", title=marker("template"), **parent, **YEARLY_SCHEDULE
            ).id,
            "trash": trashed_page.id,
            "memory": author.create("memories", content=marker("memory"), **parent).id,
        }

    def create_archive_jobs(self):
        """The admin exports all that they can see. So did the former member, while a member."""
        member, marker = self.project_member, self.build_marker("archive")
        entries = {f"{marker}.md": f"[{marker}](Missing.md)"}
        import_job = run_import(member, entries, f"{marker}.zip", project_id=self.project.id)
        self.hidden_ids["archive-import"] = import_job.id
        self.hidden_ids["archive-export"] = run_export(member, project_id=self.project.id).id
        self.export_ids[self.non_members["admin"]] = run_export(self.non_members["admin"]).id

    def create_chats(self, former_member):
        for user_client in (self.project_member, *self.non_members.values()):
            assert user_client.web_client  # Logs in, which the probes' threads cannot do.
            is_scoped = user_client in (self.project_member, former_member)
            chat = user_client.create_chat(project_id=self.project.id if is_scoped else None)
            self.chats[user_client] = chat, chat.run_turn("Hello")["id"]

    def run_hidden_task(self):
        """The run writes a page and asks a question, which also creates usage and an e-mail."""
        member = self.project_member
        page = {"title": self.build_marker("output"), "body": "", "project_id": self.project.id}
        question_text = Call("request_input", {"question": self.build_marker("run")})
        self.model.queue_steps(Completion(calls=[Call("create_page", page), question_text]))
        member.update(self.task, assignee_bot_id=self.bot.id).raise_for_status()
        wait_for_task_status(member, self.task, "needs_input")
        for user_client in self.non_members.values():  # As if queued before the loss of access.
            enqueue_owner_email(self.task.id, user_client.user.id)
        wait_for(
            lambda: any(email_message["To"] == member.user.email for email_message in self.mailbox)
        )
        thread = get_task_thread(member, self.task)
        execution_id = member.get(f"chats/{thread.id}/executions/")["results"][0]["id"]
        self.hidden_ids |= {
            "chat": thread.id,
            "execution": execution_id,
            "message": thread.list_messages()[0]["id"],
            "change": member.get(f"executions/{execution_id}/changes/")["results"][0]["id"],
        }

    def create_visible_items(self):
        """Create shared items that refer to the hidden ones by name, and return their ids."""
        member, text = self.project_member, self.format_references(self.build_marker)
        task = member.create("tasks", title="Moved", description=text, project_id=self.project.id)
        member.update(task, project_id=None).raise_for_status()
        member.create(f"{task.path}comments", body=text)
        member.update(self.bot, onnie_md=text).raise_for_status()
        page = member.create("pages", title="Shared", body=text)
        member.update(self.subpage, body=page.reference).raise_for_status()  # A hidden backlink.
        return dict.fromkeys(UNRELATED_KINDS, str(uuid4())) | {
            "workspace": member.workspace_id,
            "member": str(member.member.id),
            "bot": self.bot.id,
            "export": "xlsx",
            "project": member.create("projects", name="Shared", onnie_md=text).id,
            "page": page.id,
            "table": member.create("tables", name="Shared", columns=[{"name": "Name"}]).id,
            "task": task.id,
            "file": member.upload_file("files", b"Shared", "Shared.txt").json()["id"],
            "template": member.create(
                "templates", title="Shared", description=text, **YEARLY_SCHEDULE
            ).id,
            "memory": member.create("memories", content="Shared", scope="workspace").id,
        }
