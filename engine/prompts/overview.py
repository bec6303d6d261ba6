"""A summary of the workspace, with a size limit that is independent of the workspace's size.

It has no private project's items, unless it is the overview of that project. So it is the same for
everyone who can request it, and a chat reads no private project merely by starting.
"""

from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL
from redis import RedisError

from engine.prompts.workspace_config import WorkspaceConfig
from workspaces.access import filter_untrashed
from workspaces.core.text import limit_lines, truncate_text
from workspaces.db.transactions import execute_prepared
from workspaces.formats.cells import Column
from workspaces.models import File, Member, Page, Project, Table, Task, Visibility
from workspaces.models.tasks import OPEN_STATUSES
from workspaces.realtime import cache_version
from workspaces.record_values import TEXT_TYPES, ColumnValues, sample_column_values
from workspaces.rendering.references import find_reference_keys, format_reference, load_entities
from workspaces.visibility import filter_private_projects, get_project_ids

# Five sections of this size are about 1,500 tokens, according to `estimate_tokens`.
MAX_SECTION_BYTES = 1120
MAX_SECTION_LINES = 20
MAX_COLUMN_VALUES_BYTES = 900
MAX_SAMPLED_TABLES, MAX_SAMPLED_COLUMNS = 5, 10
LIST_TOOL_CALLS = {
    "projects": 'explore_workspace(kind="projects")',
    "private projects": 'explore_workspace(kind="projects")',
    "tables": 'explore_workspace(kind="tables")',
    "pages": 'explore_workspace(kind="pages")',
    "files": 'explore_workspace(kind="files")',
    "open Tasks": "explore_tasks",
}
PRIVATE_PROJECTS_NOTE = "Their private projects are left out. The explore_ tools find them."
_SHARED_PROJECT_IDS_SQL = """
    SELECT ARRAY(
        SELECT id FROM workspaces_projects WHERE workspace_id = %s AND visibility = 'workspace'
    )::text
"""


def get_prompt_overview(member: Member, config: WorkspaceConfig, project_id: UUID | None) -> str:
    overview = _get_cached_overview(member, config, project_id)
    is_task_run = member.bot_context and member.bot_context.unattended
    if config.has_private_projects and not (project_id or is_task_run):
        return f"{overview}\n\n{PRIVATE_PROJECTS_NOTE}"
    return overview


def _get_cached_overview(member: Member, config: WorkspaceConfig, project_id: UUID | None) -> str:
    with suppress(RedisError):
        # The cache version is read first, so a write that commits concurrently is not missed.
        # It changes only after that commit, which is too late for a loss of access.
        version = cache_version.get_cache_version(member.workspace_id)
        cache_key = f"overview.{version}.{config.access_revision}.{project_id}"
        return cache_version.get_or_set_cached_value(
            cache_key, lambda: build_overview(member, project_id)
        )
    return build_overview(member, project_id)


def has_restricted_items(overview: str, member: Member, project_id: UUID | None) -> bool:
    """Whether `overview` names an item that is now hidden, or private outside `project_id`."""
    reference_keys = find_reference_keys(overview)
    items = load_entities(reference_keys, member.workspace_id).values()
    other_ids = get_project_ids(items) - {project_id}
    private_projects = filter_private_projects(member.workspace_id).filter(pk__in=other_ids)
    return len(items) < len(reference_keys) or private_projects.exists()


def build_item_querysets(member: Member, project_id: UUID | None) -> dict[str, QuerySet[Any]]:
    """Return a queryset for each kind of item, most recently updated first."""
    project_filter = {"project_id": project_id} if project_id else {}
    querysets = {
        "projects": filter_untrashed(Project, member).defer("onnie_md"),
        "tables": filter_untrashed(Table, member).filter(**project_filter),
        "pages": filter_untrashed(Page, member).filter(**project_filter).defer("body"),
        "files": filter_untrashed(File, member).filter(**project_filter),
        "open Tasks": filter_untrashed(Task, member).filter(
            status__in=OPEN_STATUSES, **project_filter
        ),
    }
    return {kind: items.order_by("-updated_at", "id") for kind, items in querysets.items()}


def build_overview(member: Member, project_id: UUID | None) -> str:
    shared_filter = Q() if project_id else _build_shared_filter(member.workspace_id)
    project_filter = Q(visibility=Visibility.WORKSPACE)
    return "\n\n".join(
        format_section(kind, items.filter(project_filter if kind == "projects" else shared_filter))
        for kind, items in build_item_querysets(member, project_id).items()
    )


def _build_shared_filter(workspace_id: UUID) -> Q:
    """Match the items in no private project.

    Unlike a subquery, an array literal lets the planner skip the other items by an index.
    """
    [(project_ids,)] = execute_prepared(_SHARED_PROJECT_IDS_SQL, workspace_id)
    condition = "project_id IS NULL OR project_id = ANY (%s::uuid[])"
    return Q(RawSQL(condition, [project_ids], BooleanField()))


def format_section(kind: str, items: QuerySet[Any]) -> str:
    latest_items = list(items[:MAX_SECTION_LINES])
    total_count = items.count() if len(latest_items) == MAX_SECTION_LINES else len(latest_items)
    lines = limit_lines(map(format_item_line, latest_items), MAX_SECTION_BYTES)
    if kind == "tables":
        for index, text in enumerate(_format_column_values(latest_items[: len(lines)])):
            lines[index] += text
    if omitted_count := total_count - len(lines):
        lines.append(f"- {omitted_count:,} more: {LIST_TOOL_CALLS[kind]}")
    return "\n".join([f"{kind[0].upper()}{kind[1:]}: {total_count:,}", *lines])


def _format_column_values(tables: list[Table]) -> list[str]:
    """Return, for the first tables, a line for each column with few values, within one budget."""
    columns_by_table = {
        table: _list_text_columns(table)[:MAX_SAMPLED_COLUMNS]
        for table in tables[:MAX_SAMPLED_TABLES]
    }
    samples = sample_column_values(
        {
            table.id: [column for column in columns if not column.options]
            for table, columns in columns_by_table.items()
        }
    )
    lines_by_key = {
        (table.id, column.key): f"\n  {column.name}: {', '.join(values)}"
        for table, columns in columns_by_table.items()
        for column in columns
        if (values := column.options or _list_repeated_values(samples.get((table.id, column.key))))
    }
    # Shortest first, so that one long list does not displace several short ones.
    remaining_bytes = MAX_COLUMN_VALUES_BYTES
    for line_key, line in sorted(lines_by_key.items(), key=lambda pair: len(pair[1])):
        if (remaining_bytes := remaining_bytes - len(line.encode())) < 0:
            del lines_by_key[line_key]
    return [
        "".join(lines_by_key.get((table.id, column.key), "") for column in columns)
        for table, columns in columns_by_table.items()
    ]


def _list_text_columns(table: Table) -> list[Column]:
    return [column for column in table.columns if column.type in TEXT_TYPES]


def _list_repeated_values(sample: ColumnValues | None) -> list[str]:
    if not (sample and sample.has_repeats):
        return []
    values = [" ".join(value.split()) for value in sample.record_counts]
    return values if sample.is_complete else [*values, "…"]


def format_item_line(item: Any) -> str:
    line = f"- {format_reference(item)}"
    if isinstance(item, Table):
        columns = ", ".join(f"{column.name} ({column.type})" for column in item.columns)
        return f"{line}: {truncate_text(columns, 200)}"
    if isinstance(item, Task):
        return f"{line}: {item.status}" + (f", due {item.due_date}" if item.due_date else "")
    return f"{line}: private" if isinstance(item, Project) and item.is_private else line
