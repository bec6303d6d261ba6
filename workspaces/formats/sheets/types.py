from typing import Any, Literal

from msgspec import Struct

MAX_BYTES = 50 * 2**20
MAX_ROWS = 500_000
MAX_CELLS = 10_000_000
LIMITS_MESSAGE = (
    f"An import can have at most {MAX_BYTES // 2**20} MB once unpacked, {MAX_ROWS:,} rows "
    f"and {MAX_CELLS:,} cells."
)

# The encodings offered for a CSV file whose encoding is not detected correctly.
ENCODINGS = ["utf-8", "utf-16-le", "cp1250", "cp1251", "cp1252", "mac-roman", "cp932", "gb18030"]

RawCell = str | float  # A workbook's numeric cells need no parsing.
Rows = dict[int, list[RawCell]]  # The non-empty rows, by their row number in the file.


class ImportOptions(Struct):
    """An omitted option is detected from the file."""

    types: dict[str, str] = {}
    date_order: Literal["dmy", "mdy", None] = None
    decimal: Literal["point", "comma", None] = None
    sheet: str | None = None
    header_row: int | None = None  # 0 for a file with no header.
    encoding: str | None = None
    every_row: bool = False  # Also import totals, notes and repeated headers.


class Problem(Struct):
    detail: str
    asks: str | None = None  # The field of ImportOptions that resolves the problem.


class SheetColumn(Struct):
    """If the column has a `Problem`, `cells` contains the raw values."""

    name: str
    type: str
    cells: list[Any]


class Sheet(Struct):
    columns: list[SheetColumn] = []
    # The spreadsheet row number of each record.
    row_numbers: list[int] = []
    row_count: int = 0
    header_row: int = 1
    sheets: list[str] = []
    sheet: str | None = None
    encoding: str | None = None
    extra_rows: int = 0
    notes: list[str] = []
    problems: list[Problem] = []

    def truncate_rows(self, row_count: int | None) -> None:
        self.row_numbers = self.row_numbers[:row_count]
        for column in self.columns:
            column.cells = column.cells[:row_count]
