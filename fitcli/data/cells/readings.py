"""How one column is read. A saved model keeps this, so that new data is read as its training data was."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from fitcli.data.cells import date_formats
from fitcli.data.cells.numbers import MARKS
from fitcli.errors import UsageError

SERIAL = "serial"  # in place of a date format: a spreadsheet's count of days
PACKED = "%Y%m%d"
HOURS = "%H:%M"
MINUTES = "%M:%S"  # a format that also takes 1:01:00, for the cells that reach an hour
_CHOICES = {
    "kind": ("number", "date", "duration", "text"),
    "decimal": MARKS,
    "order": (*date_formats.ORDERS, date_formats.TIME_ALONE),
}


class Reading(NamedTuple):
    """A field is None where it does not apply, or where no cell depended on it."""

    kind: Literal["number", "date", "duration", "text"]
    decimal: str | None = None
    has_thousands: bool | None = None  # true if thousands were marked
    unit: str | None = None  # such as "ms", "%" or "$"; empty for bare numbers; None passes over % and $
    may_be_shares: bool | None = None  # whether the numbers are as small as 0.3, which a sheet may show as 30%
    date_format: str | None = None  # as for strptime, or SERIAL
    order: str | None = None  # one of date_formats.ORDERS; or TIME_ALONE, for times on 1970-01-01
    first_year: int | None = None  # of the hundred that two-digit years stand for
    day_starts: float | None = None  # in days: an earlier time of day is one after midnight
    counts_midnights: bool | None = None  # true for a log of several days
    missing: tuple[str, ...] | None = None  # spellings beyond the usual ones
    not_missing: tuple[str, ...] | None = None

    def to_json(self) -> dict[str, Any]:
        given = {field: value for field, value in self._asdict().items() if value is not None}
        return {field: list(value) if isinstance(value, tuple) else value for field, value in given.items()}

    @classmethod
    def from_json(cls, value: object) -> "Reading":
        if not isinstance(value, Mapping) or "kind" not in value:
            raise ValueError("a column's reading must be an object with a kind")
        for field, entry in value.items():
            if not _is_valid(field, entry):
                raise ValueError(f"a column's reading can't have {entry!r} as its {field}")
        fields: dict[str, Any] = {
            field: tuple(entry) if isinstance(entry, list) else entry for field, entry in value.items()
        }
        return cls(**fields)


def _is_valid(field: object, entry: object) -> bool:
    match field, entry:
        case ("has_thousands" | "may_be_shares" | "counts_midnights", bool()) | ("unit", str()):
            return True
        case "date_format", str(text):
            with suppress(UsageError):
                return text == SERIAL or bool(date_formats.format_grammar(text))
        case "first_year", int(year):
            return 1800 <= year <= 2100
        case "day_starts", float(time):
            return 0 <= time <= 1
        case "missing" | "not_missing", list(spellings):
            return all(isinstance(spelling, str) for spelling in spellings)
    return entry in _CHOICES.get(str(field), ())
