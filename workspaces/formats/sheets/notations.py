"""Parses the common notations of numbers, dates and booleans."""

import re
from datetime import date, timedelta

from workspaces.core.text import is_exact_float
from workspaces.formats.cells import BOOLEAN_LITERALS, simplify_number
from workspaces.formats.sheets.types import RawCell

NULL_VALUES = {"", "-", "–", "—", "n/a", "na", "n.a.", "null", "none", "nan", "\\n"}
NULL_VALUES |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"}  # Formula errors.
BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "yes", "wahr", "ja", "vrai", "oui", "verdadero", "sí"], True),
    **dict.fromkeys(["false", "no", "falsch", "nein", "faux", "non", "falso"], False),
}
# Too short for type inference, but accepted in a column that is declared a checkbox.
BOOLEAN_MARKS = BOOLEAN_LITERALS | BOOLEAN_WORDS | {"y": True, "x": True, "✓": True, "n": False}

_UNIT_PATTERN = r"[$€£¥₹%]|USD|EUR|GBP|CHF"
_AMOUNT_PATTERN = re.compile(
    rf"(?P<open>\()?(?P<sign>[-−+])?\s?(?P<before>{_UNIT_PATTERN})?\s?(?P<inner>[-−])?"
    r"(?P<digits>[0-9.,](?:[0-9.,'’\s]*[0-9])?)(?P<power>[eE][-+][0-9]{1,3})?"
    rf"\s?(?P<after>{_UNIT_PATTERN})?(?P<trailing>-)?(?(open)\))"
)
_DIGIT_PATTERNS = {
    decimal: re.compile(
        rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{group}'’\s]\d{{3}})+|[1-9]\d?({group}\d\d)+{group}\d{{3}}|)"
        rf"(?:{mark}(?P<fraction>\d+))?"
    )
    for decimal, mark, group in [("point", r"\.", ","), ("comma", ",", r"\.")]
}
_PLAIN_NUMBER_PATTERN = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_FULLWIDTH_TO_ASCII = str.maketrans("０１２３４５６７８９．，－", "0123456789.,-")
DECIMAL_MARKS = ("point", "comma")
MAX_EXACT_DIGITS = 15
PHONE_DIGIT_COUNT = 7


def parse_number(raw_cell: RawCell, decimal: str) -> tuple[int | float, str] | None:
    """Return the number and its unit, or None for an id: leading zeros or too many digits."""
    if not isinstance(raw_cell, str):
        return simplify_number(raw_cell), ""
    if (plain_match := _PLAIN_NUMBER_PATTERN.fullmatch(raw_cell)) and (
        decimal == "point" or not plain_match[1]
    ):
        is_exact = len(raw_cell) <= MAX_EXACT_DIGITS or is_exact_float(raw_cell)
        return (simplify_number(float(raw_cell)), "") if is_exact else None
    if not (amount_match := _AMOUNT_PATTERN.fullmatch(raw_cell.translate(_FULLWIDTH_TO_ASCII))):
        return None
    if not (digits := _DIGIT_PATTERNS[decimal].fullmatch(amount_match["digits"])):
        return None
    integer_digits, fraction_digits = re.sub(r"\D", "", digits[1]), digits["fraction"] or ""
    is_phone = (
        amount_match["sign"] == "+"
        and not fraction_digits
        and len(integer_digits) >= PHONE_DIGIT_COUNT
    )
    if is_phone or len(integer_digits.rstrip("0")) > MAX_EXACT_DIGITS:
        return None
    unit = amount_match["before"] or amount_match["after"] or ""
    exponent = int((amount_match["power"] or "e0")[1:]) - 2 * (unit == "%")
    is_negative = amount_match["sign"] in ("-", "−") or any(
        amount_match.group("open", "inner", "trailing")
    )
    literal = f"{'-' * is_negative}{integer_digits}.{fraction_digits}e{exponent}"
    return (simplify_number(float(literal)), unit) if is_exact_float(literal) else None


_MONTH_NAMES = (
    "jan january januar janv janvier ene enero, feb february februar févr février febrero, "
    "mar march mär mrz märz mars marzo, apr april avr avril abr abril, may mai mayo, "
    "jun june juni juin junio, jul july juli juil juillet julio, aug august août ago agosto, "
    "sep sept september septembre septiembre, oct october okt oktober octobre octubre, "
    "nov november novembre noviembre, dec december dez dezember déc décembre dic diciembre"
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES.split(","), 1) for name in names.split()}
_YEAR_PATTERN, _MONTH_PATTERN = r"(?P<year>\d{4}|\d\d)", r"(?P<month>[^\W\d]{3,10})\.?"
_DAY_PATTERN = r"(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_TIME_PATTERN = re.compile(
    r"(?:T|,? )(\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)(?:Z| ?UTC|[-+][\d:]+)?$", re.I
)
_MIDNIGHT_PATTERN = re.compile(r"[0:.]+|12[0:.]+ ?am", re.I)
_WEEKDAY_PATTERN = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ")
_AMBIGUOUS_DATE_PATTERN = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_UNAMBIGUOUS_DATE_PATTERNS = [
    re.compile(r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)"),
    re.compile(rf"{_DAY_PATTERN}\.?[- /]?(?:de )?{_MONTH_PATTERN},?[- /]?(?:de )?{_YEAR_PATTERN}"),
    re.compile(rf"{_MONTH_PATTERN}[- ]{_DAY_PATTERN},?[- ]{_YEAR_PATTERN}"),
]


def has_time(raw_cell: RawCell) -> bool:
    time = isinstance(raw_cell, str) and ":" in raw_cell and _TIME_PATTERN.search(raw_cell)
    return bool(time and not _MIDNIGHT_PATTERN.fullmatch(time[1]))


def parse_date(raw_cell: RawCell) -> dict[str, str | None] | None:
    """Return the ISO date for each date order (None if invalid), or None for a non-date."""
    if not isinstance(raw_cell, str) or len(raw_cell) > 60:
        return None
    text = _WEEKDAY_PATTERN.sub(
        "", " ".join(_TIME_PATTERN.sub("", " ".join(raw_cell.split())).lower().split())
    )
    if match := _AMBIGUOUS_DATE_PATTERN.fullmatch(text):
        first_part, separator, second_part, year = match.groups()
        if separator == "." and len(year) == 2 and len(first_part + second_part) < 4:
            return None  # More likely a version, such as 1.2.10.
        day_first_date, month_first_date = (
            _format_iso_date(year, second_part, first_part),
            _format_iso_date(year, first_part, second_part),
        )
        return {"dmy": day_first_date, "mdy": month_first_date}
    for pattern in _UNAMBIGUOUS_DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            month = match["month"] if match["month"].isdigit() else _MONTHS.get(match["month"])
            iso_date = month and _format_iso_date(match["year"], month, match["day"])
            return dict.fromkeys(["dmy", "mdy"], iso_date or None) if month else None
    return None


def parse_serial_date(raw_cell: RawCell) -> dict[str, str | None] | None:
    """Parse a spreadsheet serial date. Only the column's type distinguishes it from a number."""
    days, _ = parse_number(raw_cell, "point") or (0, "")
    if not 10_000 <= days < 100_000:
        return None
    return dict.fromkeys(["dmy", "mdy"], str(date(1899, 12, 30) + timedelta(int(days))))


def _format_iso_date(year: str, month: str | int, day: str) -> str | None:
    century = 0 if len(year) == 4 else 2000 if int(year) < 50 else 1900
    try:
        return date(century + int(year), int(month), int(day)).isoformat()
    except ValueError:
        return None
