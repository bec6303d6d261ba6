"""Table columns, and the validation of cell values for each column type."""

import math
import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from enum import StrEnum
from typing import Any

from workspaces.core.text import is_exact_float, sanitize_text, truncate_text

MAX_COLUMNS = 200
MAX_OPTIONS = 200
MAX_NAME_CHARACTERS = 200
MAX_CELL_CHARACTERS = 32_767  # The cell limit of spreadsheet applications.
BOOLEAN_LITERALS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NUMBER_PATTERN = re.compile(r"[-+]?(\d{1,300}\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
# Leading zeros, or a phone number.
_IDENTIFIER_PATTERN = re.compile(r"[-+]?0\d.*|\+\d{7,}", re.ASCII)
_VERSION_PATTERN = re.compile(r"\d+\.(0|[1-9]\d*)", re.ASCII)
_VERSION_NAME_PATTERN = re.compile(r"\b(version|release|section|chapter|clause)\b", re.IGNORECASE)
_DATE_PATTERN = re.compile(r"(\d{4}-\d\d-\d\d|\d{8})([T ]00:00(:00)?Z?)?")

Cell = str | int | float | bool | None


class ColumnType(StrEnum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    CHECKBOX = "checkbox"
    SELECT = "select"


class InvalidCellError(ValueError):
    def __init__(self, value: Any, expected: str) -> None:
        super().__init__(f"“{truncate_text(format_cell(value), 40)}” is not {expected}")


@dataclass(frozen=True)
class Column:
    key: str
    name: str
    type: str
    # A select column without options accepts any value.
    options: list[str] = field(default_factory=list)
    removed: bool = False

    def parse_cell(self, value: Any) -> Cell:
        """Convert `value`, which may be a string, to its stored form, or raise InvalidCellError."""
        if isinstance(value, list | dict):
            raise InvalidCellError(value, "a single value")
        if value is None or (isinstance(value, str) and not value.strip()):
            return None
        match self.type:
            case ColumnType.NUMBER:
                return _parse_number(value)
            case ColumnType.DATE:
                return _parse_date(value)
            case ColumnType.CHECKBOX:
                if (
                    boolean_value := BOOLEAN_LITERALS.get(format_cell(value).strip().lower())
                ) is None:
                    raise InvalidCellError(value, "true or false")
                return boolean_value
            case ColumnType.SELECT if self.options:
                return self._match_option(format_cell(value))
        if len(text := sanitize_text(format_cell(value))) > MAX_CELL_CHARACTERS:
            raise InvalidCellError(text, f"within a cell's {MAX_CELL_CHARACTERS:,} characters")
        return text

    def is_valid_cell(self, stored_cell: Cell) -> bool:
        """Return whether `parse_cell` accepts `stored_cell` and leaves it unchanged."""
        try:
            cell = self.parse_cell(stored_cell)
        except InvalidCellError:
            return False
        return cell == stored_cell and isinstance(cell, bool) == isinstance(stored_cell, bool)

    def accepts_cells_of(self, other_column: Column) -> bool:
        """Return whether every cell that is valid in `other_column` is valid in this one."""
        has_all_options = not self.options or (
            bool(other_column.options) and set(other_column.options) <= set(self.options)
        )
        return self.type == other_column.type and has_all_options

    def _match_option(self, text: str) -> str:
        for option in self.options:
            if normalize_name(option) == normalize_name(text):
                return option
        raise InvalidCellError(text, f"one of {truncate_text(', '.join(self.options), 300)}")


def normalize_name(name: str) -> str:
    """Remove differences in letter case, whitespace and Unicode form, for comparing names."""
    return unicodedata.normalize("NFC", " ".join(name.split()).casefold())


def format_cell(value: Any) -> str:
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case float() if value.is_integer():  # Without an exponent, as Postgres returns it.
            return str(int(Decimal(str(value))))
    return str(value)


def simplify_number(number: float) -> int | float:
    return int(number) if number.is_integer() and abs(number) < 1e16 else number


def find_merged_versions(values: Collection[Any], column_name: str) -> list[str]:
    """Return the version strings that numeric conversion would alter, such as 1.10 and 1.1."""
    if _VERSION_NAME_PATTERN.search(column_name):
        return [
            raw_value
            for raw_value in values
            if isinstance(raw_value, str) and re.fullmatch(r"\d+\.\d+0", raw_value)
        ]
    texts_by_number: dict[float, set[str]] = {}
    for value in values:
        if not (isinstance(value, str) and _VERSION_PATTERN.fullmatch(value)):
            return []
        texts_by_number.setdefault(float(value), set()).add(value)
    return sorted(text for texts in texts_by_number.values() if len(texts) > 1 for text in texts)


def _parse_number(value: Any) -> int | float:
    text = format_cell(value).strip()
    if not _NUMBER_PATTERN.fullmatch(text) or not math.isfinite(number := float(text)):
        raise InvalidCellError(value, "a number, such as 1234.5")
    if type(value) is int:
        return value
    if _IDENTIFIER_PATTERN.fullmatch(text):
        raise InvalidCellError(value, "storable as a number, which would drop its leading 0 or +")
    if not is_exact_float(text):
        raise InvalidCellError(value, "storable as a number, which keeps 15 significant digits")
    return int(text) if text.lstrip("+-").isdigit() else simplify_number(number)


def _parse_date(value: Any) -> str:
    if isinstance(value, str) and (match := _DATE_PATTERN.fullmatch(value.strip())):
        with suppress(ValueError):
            return date.fromisoformat(match[1]).isoformat()
    raise InvalidCellError(value, "a date, such as 2027-01-31")
