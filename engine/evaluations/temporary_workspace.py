"""The workspace in which one case runs. Its members are temporary users, so nobody can see it.

Ids are derived from the evaluation's id. Cases with the same data therefore get the same system
prompt, which the model's server can keep cached.
"""

from dataclasses import dataclass
from itertools import batched
from typing import Any
from uuid import UUID, uuid5

from django.utils.text import slugify

from engine.actions.bots import BotFields
from engine.evaluations.cases import ADMIN_NAME, REQUESTER_NAME, FileData, StartingData, TableData
from engine.evaluations.state import State, load_state
from engine.executions.signals import signal_stop
from engine.models import Bot, Evaluation, Execution, Skill, Status
from memory.actions import add_memory
from workspaces.access import filter_untrashed, filter_user_memberships
from workspaces.actions import files, pages, projects, records, tables, tasks
from workspaces.actions.members import add_member
from workspaces.actions.project_members import insert_project_member
from workspaces.actions.workspaces import create_workspace, update_workspace
from workspaces.actions.writes import create_item
from workspaces.db.transactions import open_user_transaction
from workspaces.formats.documents import Document
from workspaces.models import Member, Role, User, Visibility
from workspaces.storage import sanitize_file_name


@dataclass(frozen=True)
class TemporaryWorkspace:
    evaluation_id: UUID
    admin: Member  # Writes the starting data.
    requester: Member  # Sends the request.

    @property
    def evaluated_bot_id(self) -> UUID:
        return uuid5(self.evaluation_id, "evaluated bot")

    def load_state(self, initial_state: State) -> State:
        state: State = {}
        for member in (self.admin, self.requester):
            with open_user_transaction(member.user_id):
                state |= load_state(member, initial_state)
        return state


def find_workspace(evaluation_id: UUID) -> TemporaryWorkspace | None:
    members: list[Member] = []
    for name in (ADMIN_NAME, REQUESTER_NAME):
        user = User(pk=_derive_user_id(evaluation_id, name))
        with open_user_transaction(user.id):
            members += filter_user_memberships(user).select_related("user")
    return TemporaryWorkspace(evaluation_id, *members) if members else None


def delete_workspace(evaluation_id: UUID) -> None:
    if workspace := find_workspace(evaluation_id):
        with open_user_transaction(workspace.requester.user_id):
            for id in Execution.objects.filter(status=Status.RUNNING).values_list("id", flat=True):
                signal_stop(id)
        with open_user_transaction(workspace.admin.user_id):
            workspace.admin.workspace.delete()
    User.objects.filter(evaluation_id=evaluation_id).delete()


def create_workspace_with_data(
    evaluation: Evaluation, editor: Member | None, data: StartingData, role: Role
) -> TemporaryWorkspace:
    """`editor` is the member who started `evaluation`, if it has a workspace."""
    users = {
        name: _create_user(evaluation.id, name, index)
        for index, name in enumerate([ADMIN_NAME, REQUESTER_NAME, *data.members])
    }
    with open_user_transaction(users[ADMIN_NAME].id):
        admin = create_workspace(user=users[ADMIN_NAME], name=f"Team {evaluation.id.hex[:8]}")
        requester = add_member(workspace=admin.workspace, user=users[REQUESTER_NAME], role=role)
        for name in data.members:
            add_member(workspace=admin.workspace, user=users[name], role=Role.MEMBER)
        workspace = TemporaryWorkspace(evaluation.id, admin, requester)
        _copy_configuration(workspace, evaluation, editor)
        _create_items(workspace, data, users)
    for memory in data.memories:
        author = requester if memory.scope == "user" else admin
        with open_user_transaction(author.user_id):
            add_memory(actor=author, content=memory.content, kind=memory.kind, scope=memory.scope)
    return workspace


def build_file_contents(file: FileData) -> tuple[str, bytes, Document]:
    return sanitize_file_name(file.name), file.text.encode(), Document("text/plain", file.text)


def _derive_user_id(evaluation_id: UUID, name: str) -> UUID:
    return uuid5(evaluation_id, f"user {name}")


def _create_user(evaluation_id: UUID, name: str, index: int) -> User:
    user = User(
        id=_derive_user_id(evaluation_id, name),
        email=f"{slugify(name)[:40]}{index}@{evaluation_id.hex[:8]}.invalid",
        name=name,
        evaluation_id=evaluation_id,
    )
    user.set_unusable_password()
    user.save()
    return user


def _copy_configuration(
    workspace: TemporaryWorkspace, evaluation: Evaluation, editor: Member | None
) -> None:
    """Copy the bot, the skills and the workspace's `onnie_md`, but no content or MCP server."""
    admin, skills = workspace.admin, []
    superagent = bot = Bot(name="Onnie AI", is_superagent=True, accept_delegated_work=True)
    if editor:
        with open_user_transaction(editor.user_id):
            bots = filter_untrashed(Bot, editor)
            field_names = ["is_superagent", *BotFields.__annotations__]
            bot = Bot(**bots.values(*field_names).get(pk=evaluation.bot_id) | {"is_active": True})
            skills = list(filter_untrashed(Skill, editor).values("key", *Skill.restorable_fields))
        update_workspace(actor=admin, onnie_md=editor.workspace.onnie_md)
    superagent.id = uuid5(evaluation.id, "superagent")
    bot.id, bot.onnie_md = workspace.evaluated_bot_id, evaluation.instructions
    new_bots = [bot] if bot.is_superagent else [superagent, bot]
    for item in (*new_bots, *(Skill(**fields) for fields in skills)):
        item.workspace_id = admin.workspace_id
        create_item(admin, item)


def _create_items(
    workspace: TemporaryWorkspace, data: StartingData, users: dict[str, User]
) -> None:
    admin = workspace.admin
    project_ids: dict[str, UUID] = {}

    def build_fields(kind: str, index: int, **fields: Any) -> Any:
        return {"id": uuid5(workspace.evaluation_id, f"{kind} {index}"), **fields}

    for index, project in enumerate(data.projects):
        visibility = Visibility.WORKSPACE if project.access == "workspace" else Visibility.PRIVATE
        fields = build_fields("project", index, name=project.name, visibility=visibility)
        project_ids[project.name] = projects.create_project(actor=admin, **fields).id
        if project.access == "private":
            insert_project_member(admin, fields["id"], workspace.requester.user_id)
    for index, table in enumerate(data.tables):
        fields = build_fields("table", index, project_id=project_ids.get(table.project))
        _create_table(admin, table, fields)
    for index, page in enumerate(data.pages):
        fields = build_fields("page", index, project_id=project_ids.get(page.project))
        pages.create_page(actor=admin, title=page.title, body=page.body, **fields)
    for index, file in enumerate(data.files):
        fields = build_fields("file", index, project_id=project_ids.get(file.project))
        files.create_file(admin, *build_file_contents(file), **fields)
    for index, task in enumerate(data.tasks):
        tasks.create_task(
            actor=admin,
            title=task.title,
            description=task.description,
            status=task.status,
            priority=task.priority,
            assignee_user_id=users[task.assignee].id if task.assignee else None,
            **build_fields("task", index, project_id=project_ids.get(task.project)),
        )
    for index, bot in enumerate(data.bots):
        fields = build_fields("bot", index, name=bot.name, purpose=bot.purpose)
        fields |= {"onnie_md": bot.instructions, "accept_delegated_work": True}
        create_item(admin, Bot(workspace_id=admin.workspace_id, **fields))


def _create_table(admin: Member, table: TableData, fields: Any) -> None:
    columns = [tables.ColumnFields(name=name, type=type) for name, type in table.columns.items()]
    table_id = tables.create_table(actor=admin, name=table.name, columns=columns, **fields).id
    for rows in batched(table.rows, records.MAX_RECORDS_PER_WRITE, strict=False):
        row_values = [dict(zip(table.columns, row, strict=True)) for row in rows]
        records.write_records(actor=admin, table_id=table_id, records=row_values)
