"""The tool that hands over a result as a spreadsheet or a document."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated, Any
from uuid import UUID

import msgspec
from django.core.exceptions import ValidationError
from pydantic import Field

from engine.executions.audience import OWNER
from engine.toolkit.context import ToolContext
from engine.toolkit.registry import tool
from engine.toolkit.results import DeferredCall, Result
from engine.toolkit.schemas import StrictModel
from engine.tools.data import MAX_BYTES, MAX_ROW_LIMIT
from engine.tools.files import show_file
from engine.tools.record_hints import explain_filters
from engine.tools.record_selection import RecordFilter, Sort, build_selection
from workspaces.core.text import sanitize_text
from workspaces.formats.cells import Column
from workspaces.formats.generated import GeneratedFile, generate_file, infer_columns
from workspaces.formats.subprocess_runner import FileParseError
from workspaces.realtime.event_loop import run_in_thread
from workspaces.record_filters import Columns


class FileArguments(StrictModel):
    """The arguments of `create_file` in `run_code`."""

    name: str
    content: str = ""
    rows: list[dict[str, Any]] = []

    def render_file(self) -> GeneratedFile:
        rows_json = msgspec.json.encode(self.rows)
        return _render_file(self.name, self.content, infer_columns(self.rows), rows_json)


@tool("Making {name}", is_personal=True, is_on_demand=True)
def create_file(
    ctx: ToolContext,
    name: Annotated[str, Field(description="Ends in .xlsx, .csv, .docx or .pdf.")],
    content: Annotated[str, Field(description="Markdown, for .docx and .pdf.")] = "",
    rows: Annotated[Sequence[dict[str, Any]], Field(description="By column name.")] = (),
    table_id: Annotated[UUID | None, Field(description="Its records are the rows.")] = None,
    filters: Sequence[RecordFilter] = (),
    sort: Sort = "",
    columns: Sequence[str] = (),
) -> DeferredCall[GeneratedFile] | Result:
    """Give the person a spreadsheet or a document to download. filters, sort and columns select
    from table_id. For computed rows, call create_file(name, content, rows) in run_code."""
    if table_id and not rows:
        selection = build_selection(ctx, table_id, filters, sort)
        table = selection.table
        table_columns = [Columns(table)[name] for name in dict.fromkeys(columns)] or table.columns
        rows_json = selection.to_json(table_columns, 0, MAX_ROW_LIMIT, MAX_BYTES).encode()
        if filters and rows_json == b"[]":
            heading = "No record matches, so no file was made."
            text = "\n".join([heading, *explain_filters(selection, has_matches=False)])
            return Result(text, f"Found no matching record in {table}", ok=False)
        file_columns = [replace(column, key=column.name) for column in table_columns]
        render_file = partial(_render_file, name, content, file_columns, rows_json)
    elif table_id or filters or sort or columns:
        raise ValidationError("Give either rows, or table_id with any filters, sort and columns.")
    else:
        render_file = partial(
            FileArguments(name=name, content=content, rows=list(rows)).render_file
        )
    return DeferredCall(partial(run_in_thread, render_file), show_generated_file, audience=OWNER)


def show_generated_file(ctx: ToolContext, file: GeneratedFile) -> Result:
    result = show_file(ctx, file.name, file.data, file.document)
    text = f"{result.text} {file.warning}".strip()
    return replace(result, text=text, narration=f"Made {file.name}")


def _render_file(name: str, content: str, columns: list[Column], rows_json: bytes) -> GeneratedFile:
    try:
        markdown = sanitize_text(content)
        return generate_file(sanitize_text(name).strip(), markdown, columns, rows_json)
    except FileParseError as error:
        raise ValidationError(str(error)) from error
