from typing import IO

from workspaces.formats.sheets.types import ImportOptions, Sheet
from workspaces.formats.subprocess_runner import run_in_subprocess

TIMEOUT_SECONDS = 120


def read_sheet_in_subprocess(
    file: IO[bytes], options: ImportOptions, *, max_rows: int | None = None
) -> Sheet:
    """Validate every row of `file`, but return at most `max_rows` of them."""
    reader, data = f"{__name__}:_read_truncated", file.read()
    return run_in_subprocess(
        reader, data, options, max_rows, result_type=Sheet, timeout_seconds=TIMEOUT_SECONDS
    )


def _read_truncated(data: bytes, options: ImportOptions, max_rows: int | None) -> Sheet:
    from workspaces.formats.sheets.type_inference import read_sheet

    sheet = read_sheet(data, options)
    sheet.truncate_rows(max_rows)
    return sheet
