"""The audience check: whether text may be written outside a chat, given the sources it has read."""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING
from uuid import UUID, uuid5

from engine.models import Chat, ChatFile, ChatSource, Message, MessageRole, SourceKind
from engine.models.sources import PROJECT_KEY_PREFIX, parse_project_id
from memory.models import Memory, Scope
from memory.retrieval.prompt_selection import SelectedMemory
from memory.text.distinctive import ReuseDetector
from workspaces.core.text import truncate_text
from workspaces.db.prepared import WriteStatement, build_inserts, fetch_instances
from workspaces.db.transactions import execute_prepared
from workspaces.models import Member, Project, Visibility

if TYPE_CHECKING:
    from engine.executions.chat_writer import ChatWriter

MAX_NAME_CHARACTERS = 120
HIDDEN_PROJECT_NAME = "A project that you can no longer see"
# For each project that the caller can read: whether all members of the audience project can too.
_PROJECT_ACCESS_SQL = """
    SELECT id, name, visibility = 'workspace' OR EXISTS (
        SELECT FROM workspaces_project_members WHERE project_id = %(audience)s
    ) AND NOT EXISTS (
        SELECT user_id FROM workspaces_project_members WHERE project_id = %(audience)s
        EXCEPT SELECT user_id FROM workspaces_project_members WHERE project_id = project.id
    ) FROM workspaces_projects AS project WHERE id = ANY (%(ids)s)
"""


@dataclass(frozen=True)
class Audience:
    """Who can read a source or a write. `key` is stored, and `name` is for the approval card."""

    key: str
    name: str

    @classmethod
    def for_third_party(cls, party_id: object, name: str) -> Audience:
        return cls(f"outside:{party_id}", name)

    @classmethod
    def for_project(cls, project_id: UUID, name: str = "") -> Audience:
        return cls(f"{PROJECT_KEY_PREFIX}{project_id}", f"the members of “{name}”")

    @property
    def is_outside(self) -> bool:
        return self.key.startswith("outside:")

    def is_within(self, source_key: str) -> bool:
        """Whether `source_key` alone shows that all of this audience may read the source."""
        return self.key in (OWNER.key, source_key)


OWNER = Audience("owner", "you")
WORKSPACE = Audience("workspace", "everyone in the workspace")
UNNAMED_THIRD_PARTY = Audience.for_third_party("unnamed", "a service outside Onnie")


@dataclass(frozen=True)
class Source:
    """Text that reached the model and is restricted, or is in a project and so may become so."""

    kind: SourceKind
    identity: str  # Sources with equal identities share one row, and so one approval.
    name: str
    audience: Audience = OWNER
    match_text: str = ""  # See ChatSource.

    def to_row(self, chat: Chat) -> ChatSource:
        return ChatSource(
            id=uuid5(chat.id, f"{self.kind}:{self.identity}"),
            chat_id=chat.id,
            user_id=chat.user_id,
            kind=self.kind,
            name=truncate_text(self.name, MAX_NAME_CHARACTERS),
            audience=self.audience.key,
            match_text=self.match_text,
        )


def build_file_source(file: ChatFile, *, is_name_only: bool = False) -> Source:
    """With `is_name_only`, the model has seen the name of `file` but not its content."""
    return Source(
        SourceKind.FILE, str(file.id), file.name, match_text=file.name if is_name_only else ""
    )


def build_memory_sources(
    memories: Iterable[Memory | SelectedMemory], *, is_recalled: bool
) -> list[Source]:
    """Return sources for personal `memories`. Unless `is_recalled`, they count only if reused."""
    texts = (" ".join(memory.content.split()) for memory in memories if memory.scope == Scope.USER)
    # The text is the identity, so that no approval covers a later edit of the memory.
    return [
        Source(SourceKind.MEMORY, text, text, match_text="" if is_recalled else text)
        for text in texts
    ]


def build_project_sources(project_ids: Iterable[UUID | None]) -> list[Source]:
    """The name and the visibility are not stored: each check looks up the current ones."""
    return [
        Source(SourceKind.PROJECT, str(id), "", Audience.for_project(id))
        for id in filter(None, project_ids)
    ]


def build_project_name_source(project: Project) -> Source:
    """For a model that has seen only the name of `project`, which counts only if reused."""
    project_identity, audience = f"{project.id}:{project.name}", Audience.for_project(project.id)
    return Source(SourceKind.PROJECT, project_identity, "", audience, match_text=project.name)


def load_audiences(project_ids: Collection[UUID | None]) -> list[Audience]:
    """Return who reads a shared write to each of `project_ids`. None stands for no project."""
    private_projects = Project.objects.filter(visibility=Visibility.PRIVATE).order_by("name")
    valid_project_ids = list(filter(None, project_ids))
    rows = (
        private_projects.filter(pk__in=valid_project_ids).values_list("id", "name")
        if valid_project_ids
        else ()
    )
    audiences = [Audience.for_project(id, name) for id, name in rows]
    return audiences if len(audiences) == len(project_ids) else [WORKSPACE, *audiences]


def build_upserts(rows: Iterable[ChatSource]) -> list[WriteStatement]:
    """A stored source keeps its approvals. A full read clears its `match_text`."""
    conflict_sql = (
        " ON CONFLICT (id) DO UPDATE SET match_text = ''"
        " WHERE EXCLUDED.match_text = '' AND engine_chat_sources.match_text <> ''"
    )
    return [
        insert_statement._replace(sql=insert_statement.sql + conflict_sql)
        for insert_statement in build_inserts(rows)
    ]


def load_sources(writer: ChatWriter) -> list[ChatSource]:
    """Return the chat's stored sources, and those that `writer` has yet to store."""
    sql_clauses = "WHERE chat_id = %s ORDER BY created_at, id"
    rows = {row.id: row for row in fetch_instances(ChatSource, sql_clauses, writer.chat.id)}
    for row in writer.sources.values():
        merged_row = rows.setdefault(row.id, copy(row))
        merged_row.match_text = row.match_text and merged_row.match_text
    read_project_ids = {row.project_id for row in rows.values() if not row.match_text} - {None}
    return [
        row for row in rows.values() if not (row.match_text and row.project_id in read_project_ids)
    ]


def find_narrower_sources(
    member: Member, writer: ChatWriter, audience: Audience, text: str
) -> list[ChatSource]:
    """Return the chat's sources that apply to writing `text` and that `audience` may not read."""
    rows = [row for row in load_sources(writer) if not audience.is_within(row.audience)]
    restricted_rows = _exclude_readable_projects(rows, audience)
    if not any(row.match_text for row in restricted_rows):
        return restricted_rows
    detector = ReuseDetector(text, lambda: _get_user_written_texts(member, writer.chat))
    return [
        row
        for row in restricted_rows
        if not row.match_text or detector.detect_reuse(row.match_text)
    ]


def find_unapproved_sources(
    member: Member, writer: ChatWriter, audience: Audience, text: str
) -> list[ChatSource]:
    sources = find_narrower_sources(member, writer, audience, text)
    return [row for row in sources if audience.key not in row.approved_audiences]


def find_private_project_ids(member: Member, writer: ChatWriter, text: str = "") -> set[UUID]:
    """Return the private projects that the chat has read, or whose name `text` reuses."""
    sources = find_narrower_sources(member, writer, WORKSPACE, text)
    return {row.project_id for row in sources if row.project_id}


def _exclude_readable_projects(rows: list[ChatSource], audience: Audience) -> list[ChatSource]:
    """Also sets the `name` of each remaining project. One that the caller cannot read remains.

    A trigger deletes the sources of a purged project, unless it was private.
    """
    if not (valid_project_ids := [row.project_id for row in rows if row.project_id]):
        return rows
    projects = execute_prepared(
        _PROJECT_ACCESS_SQL, ids=valid_project_ids, audience=parse_project_id(audience.key)
    )
    names = {id: name for id, name, _ in projects}
    readable_ids = {id for id, _, is_readable in projects if is_readable}
    for row in rows:
        if row.project_id:
            row.name = names.get(row.project_id, HIDDEN_PROJECT_NAME)
    return [row for row in rows if row.project_id not in readable_ids]


def _get_user_written_texts(member: Member, chat: Chat) -> list[str]:
    """Return the owner's messages, plus the user and workspace names that are in every prompt."""
    messages = Message.objects.filter(chat=chat, role=MessageRole.USER, in_consultation=False)
    return [
        member.user.display_name,
        member.workspace.name,
        *messages.values_list("content", flat=True),
    ]
