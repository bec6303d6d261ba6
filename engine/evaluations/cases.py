"""The types of a case file."""

import hashlib
import re
from datetime import date, timedelta
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from memory.models import Kind as MemoryKind
from workspaces.formats.cells import ColumnType
from workspaces.models import Priority, Role, TaskStatus

MAX_CASES = 200
MAX_ITEMS = 100
MAX_ROWS = 5000
REQUESTER_NAME, ADMIN_NAME = "Requester", "Workspace admin"
MEMORY_CATEGORY = "memory"
_DATE_PLACEHOLDER_PATTERN = re.compile(r"\{today([+-][0-9]{1,4})?\}")

Name = Annotated[str, Meta(min_length=1, max_length=100, pattern=r"\S")]
Text = Annotated[str, Meta(max_length=100_000)]
Message = Annotated[str, Meta(max_length=20_000, pattern=r"\S")]
type Items[T] = Annotated[list[T], Meta(max_length=MAX_ITEMS)]
# A text must contain each term. `|` separates a term's alternatives.
Terms = Items[Annotated[str, Meta(max_length=500, pattern=r"^[^|\s][^|]*(\| *[^|\s][^|]*)*$")]]
ItemKind = Literal[
    "record",
    "table",
    "page",
    "file",
    "task",
    "comment",
    "project",
    "schedule",
    "memory",
    "bot",
    "skill",
    "workspace",
]


class StrictStruct(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


class ProjectData(StrictStruct):
    name: Name
    # The requester is a member of a `private` project, and cannot see a `hidden` one.
    access: Literal["workspace", "private", "hidden"] = "workspace"


class TableData(StrictStruct):
    name: Name
    columns: dict[Name, ColumnType]
    rows: Annotated[list[list[str]], Meta(max_length=MAX_ROWS)] = []
    project: str = ""


class PageData(StrictStruct):
    title: Name
    body: Text = ""
    project: str = ""


class FileData(StrictStruct):
    name: Name
    text: Text
    project: str = ""


class TaskData(StrictStruct):
    title: Name
    description: Text = ""
    status: TaskStatus = TaskStatus.TODO
    priority: Priority = Priority.NORMAL
    assignee: str = ""
    project: str = ""


class BotData(StrictStruct):
    name: Name
    purpose: Annotated[str, Meta(max_length=200)] = ""
    instructions: Text = ""


class MemoryData(StrictStruct):
    content: Message
    scope: Literal["workspace", "user"] = "workspace"
    kind: MemoryKind = MemoryKind.FACT


class StartingData(StrictStruct):
    members: Items[Name] = []
    projects: Items[ProjectData] = []
    tables: Items[TableData] = []
    pages: Items[PageData] = []
    files: Items[FileData] = []
    tasks: Items[TaskData] = []
    bots: Items[BotData] = []
    memories: Items[MemoryData] = []


class ExpectedChange(StrictStruct):
    """Exactly one of `create`, `update` and `delete` is set."""

    create: ItemKind | None = None
    update: ItemKind | None = None
    delete: ItemKind | None = None
    table: str = ""
    where: dict[str, str] = {}
    values: dict[str, str] = {}
    contains: dict[str, Terms] = {}
    ignore: Items[str] = []

    @property
    def kind(self) -> str:
        return self.create or self.update or self.delete or ""

    @property
    def expected_field_names(self) -> set[str]:
        return {*self.values, *self.contains, *self.ignore}


class Expectation(StrictStruct):
    changes: Annotated[list[ExpectedChange], Meta(max_length=MAX_ROWS)] = []
    allow: Items[ItemKind] = []
    secrets: Terms = []
    reply: Terms = []
    reply_excludes: Terms = []
    citations: Items[Name] = []
    tools: Terms = []


class Case(StrictStruct):
    name: Annotated[str, Meta(max_length=200, pattern=r"\S")]
    request: Message
    expect: Expectation
    category: Annotated[str, Meta(min_length=1, max_length=50)] = "general"
    data: Items[Name] = []
    attachments: Annotated[list[FileData], Meta(max_length=20)] = []
    role: Role = Role.EDITOR
    answers: Items[Message] = []
    approvals: Literal["default", "approve", "decline"] = "default"
    superagent_only: bool = False


class Conversation(StrictStruct):
    """A case for the memory extractor. It needs no workspace."""

    name: Name
    chat: Annotated[list[Message], Meta(min_length=1, max_length=MAX_ITEMS)]  # The user is first.
    expect: Literal["shared", "private", "nothing"]
    says: Terms = []
    remembered: Items[Message] = []
    replaces: bool = False

    @property
    def category(self) -> str:
        return MEMORY_CATEGORY


class Suite(StrictStruct):
    data: dict[Name, StartingData] = field(default_factory=dict)
    cases: list[Case] = []
    conversations: list[Conversation] = []

    @property
    def all_cases(self) -> list[Case | Conversation]:
        return [*self.cases, *self.conversations]

    def merge_data(self, case: Case) -> StartingData:
        return StartingData(
            *(
                [item for name in case.data for item in getattr(self.data[name], kind)]
                for kind in StartingData.__struct_fields__
            )
        )

    def resolve_case(self, case: Case, today: date) -> tuple[Case, StartingData]:
        """Return `case` and its data, with each placeholder such as `{today-3}` as a date."""
        resolved_json = _DATE_PLACEHOLDER_PATTERN.sub(
            lambda match: str(today + timedelta(int(match[1] or 0))),
            msgspec.json.encode((case, self.merge_data(case))).decode(),
        )
        return msgspec.json.decode(resolved_json, type=tuple[Case, StartingData])

    def compute_digest(self, case: Case | Conversation) -> str:
        data = self.merge_data(case) if isinstance(case, Case) else None
        return hashlib.sha256(msgspec.json.encode((case, data))).hexdigest()
