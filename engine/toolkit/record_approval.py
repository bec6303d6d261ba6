"""Approval of a tool call that deletes records, or changes more than its bot's threshold.

The call runs, its writes become the preview, and they roll back. After approval it runs again, and
commits only if its writes have the digest that was approved.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec
from django.template.defaultfilters import pluralize

from engine.executions import events
from engine.executions.audience import load_audiences
from engine.toolkit.context import ToolContext
from workspaces.actions.record_undo import format_id_array
from workspaces.actions.records import CHANGE_SIZE_MESSAGE, MAX_CHANGE_BYTES
from workspaces.actions.writes import Write
from workspaces.core.errors import SizeLimitError
from workspaces.core.text import truncate_text
from workspaces.db.transactions import execute_query
from workspaces.formats.cells import Cell, Column, format_cell
from workspaces.models import Record

MAX_PREVIEW_RECORDS = 50
MAX_PREVIEW_CELLS = 1000
MAX_UNCHANGED_CELLS = 8
MAX_CELL_CHARACTERS = 200
TYPE_NAMES = {str: "text", bool: "checkbox", int: "number", float: "number"}
_CELLS_DIGEST_SQL = """
    SELECT sha256(string_agg(sha256(jsonb_send(cells)), '' ORDER BY id))
    FROM workspaces_records WHERE id = ANY (%s::uuid[])
"""


def require_record_approval(ctx: ToolContext, writes: Sequence[Write]) -> None:
    """Call after the tool has made `writes`. Records that it added need no approval."""
    old_values_by_id = {
        str(write["id"]): write["before"]
        for write in reversed(writes)
        if write["model"] == Record._meta.label and write["before"]
    }
    if not old_values_by_id:
        return
    if len(msgspec.json.encode(writes, enc_hook=str)) > MAX_CHANGE_BYTES:
        raise SizeLimitError(CHANGE_SIZE_MESSAGE)
    is_deletion = any("trashed_at" in old_values for old_values in old_values_by_id.values())
    previewed_digests = [
        request.preview.digest for request in ctx.load_approved_requests() if request.preview
    ]
    record_count = len(old_values_by_id)
    if not (is_deletion or previewed_digests or record_count > ctx.bot.record_approval_threshold):
        return
    if (digest := _compute_digest(old_values_by_id)) in previewed_digests:
        return
    queryset = Record.objects.filter(pk__in=list(old_values_by_id)[-MAX_PREVIEW_RECORDS:])
    records = list(queryset.order_by("number"))
    table = records[0].table
    row_previews: list[events.RowPreview] = []
    columns, cell_count = table.columns, 0
    for record in records:
        row_previews.append(_build_row_preview(record, old_values_by_id[str(record.id)], columns))
        if (cell_count := cell_count + len(row_previews[-1].cells)) > MAX_PREVIEW_CELLS:
            break
    question = (
        f"{'Delete' if is_deletion else 'Change'} {record_count:,} record{pluralize(record_count)} "
        f"{'from' if is_deletion else 'in'} “{table}”"
    )
    if previewed_digests:
        question = f"The records changed after the last preview, so nothing was saved. {question}"
    [audience] = load_audiences([table.project_id])
    preview = events.RecordPreview(digest, record_count, is_deletion, row_previews)
    ctx.request_preview_approval(question, audience, preview)


def _compute_digest(old_values_by_id: dict[str, dict[str, Any]]) -> str:
    """Identify the changed records, the state that each had, and the cells that each now has."""
    old_versions = sorted((id, values["version"]) for id, values in old_values_by_id.items())
    [(cells_digest,)] = execute_query(_CELLS_DIGEST_SQL, format_id_array(old_values_by_id))
    return hashlib.sha256(msgspec.json.encode(old_versions) + cells_digest).hexdigest()


def _build_row_preview(
    record: Record, old_values: dict[str, Any], columns: list[Column]
) -> events.RowPreview:
    """Include every changed cell, and the first other cells, which identify the record."""
    old_cells = old_values.get("cells", record.cells) | old_values.get("changed_cells", {})
    unchanged_cells, changed_cells = [], []
    for column in columns:
        old_cell, new_cell = old_cells.get(column.key), record.cells.get(column.key)
        old_text, new_text = _format_preview_cell(old_cell), _format_preview_cell(new_cell)
        if format_cell(old_cell) != format_cell(new_cell):
            changed_cells.append(events.CellPreview(column.name, old_text, new_text))
        elif TYPE_NAMES.get(type(old_cell)) != TYPE_NAMES.get(type(new_cell)):
            old_text += f" ({TYPE_NAMES.get(type(old_cell))})"
            changed_cells.append(
                events.CellPreview(column.name, old_text, f"{new_text} ({column.type})")
            )
        elif old_cell is not None:
            unchanged_cells.append(events.CellPreview(column.name, old_text))
    cells = [*unchanged_cells[:MAX_UNCHANGED_CELLS], *changed_cells]
    return events.RowPreview(str(record.id), record.number, cells)


def _format_preview_cell(cell: Cell) -> str:
    return truncate_text(format_cell(cell), MAX_CELL_CHARACTERS)
