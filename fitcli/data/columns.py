"""What each column holds, judged from its first cells, and how a name finds it."""

import re
import shlex
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from fitcli.data.cells import dates, numbers, units
from fitcli.data.cells.dates import DAY_FIRST, MONTHS, WEEKDAYS, WITHOUT_YEAR, has_date
from fitcli.data.cells.hints import digit_formats, suggests
from fitcli.data.cells.shapes import MISSING_VALUES, shape_of, shapes_of
from fitcli.data.options import ReadOptions
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, UsageError, listed, quote

# Only a cell is a "quantity", a number with a word after it. A column of them is "number" or "text".
Kind = Literal["number", "quantity", "date", "duration", "text", "empty"]
VALUES: tuple[Kind, ...] = ("number", "date", "duration", "quantity")  # in the order that breaks a tie
ELAPSED = "elapsed"  # for --as: times of day that gain a day at each midnight
_MISSING_SHAPES = frozenset(map(shape_of, MISSING_VALUES))
_INFINITIES = ("inf", "infinity", "∞")
_WITHOUT_UNDECODABLE = dict.fromkeys(range(0xDC80, 0xDD00))
_SHARE_IN_ONE_UNIT = 0.9  # below this they are codes, such as seats 12A and 14C, and not numbers with a few slips
_MOST_LEVELS_LIKE_QUANTITIES = 12  # with more, a word among them is a bad cell of a measurement
_LARGEST_SHARE = 2  # 200%
_TELLING_CELLS = 50
_LONGEST_SPAN = 50  # years
_YEAR_AND_PERIOD = r"(1[5-9]|20)\d\d:(0?[1-9]|1[0-2])"  # as economists write a quarter or a month
_UNIT_LETTERS = "CFKLMNVWdghklmsxy"  # alone after a whole number, any other is likelier to be part of a name


class Column(NamedTuple):
    """What is known of a column before the table is read."""

    name: str
    kind: Kind
    cells: Sequence[str] = ()  # the first ones that are text in the source, without those that are missing
    heading: str = ""  # as the file has it: it may be empty or repeated, which a name is not
    aliases: tuple[str, ...] = ()  # from the other rows of a header that has several
    is_row_label: bool = False
    is_aside: bool = False  # unnamed, and parted from the table by an empty column, as notes and results are
    stored_unit: str | None = None  # of numbers that the source stores as such; empty if they have none
    stored_peak: float | None = None  # the largest size of a workbook's first numbers
    has_swapped_dates: bool = False  # a workbook took 03/04 for a date, but could not take 13/04
    levels: tuple[str, ...] | None = None  # of a category that the source or --as declares; empty if in no order
    given: str | None = None  # the KIND of --as

    @property
    def may_be_shares(self) -> bool | None:
        """Whether the first numbers are as small as a sheet stores percentages. None if they have not been seen."""
        if self.stored_peak is not None:
            return self.stored_peak <= _LARGEST_SHARE
        cells = self.cells[:_TELLING_CELLS]
        mark = numbers.first_mark(cells) or "."
        return all(abs(numbers.read_number(cell, mark) or 0) <= _LARGEST_SHARE for cell in cells) if cells else None

    @property
    def unit(self) -> str:
        return usual_unit(self.cells) if self.stored_unit is None else self.stored_unit


@lru_cache(maxsize=8192)
def _kind_of_shape(shape: str, date_format: str | None) -> Kind:
    if shape in _MISSING_SHAPES:
        return "empty"
    # An infinity, or a currency sign in another encoding, is a bad cell of a numeric column.
    legible = shape.translate(_WITHOUT_UNDECODABLE)
    if any(numbers.spelling(legible, mark) for mark in numbers.MARKS) or shape.lstrip("+-").lower() in _INFINITIES:
        return "number"
    if date_format and dates.spelling(shape, date_format):
        return "date" if has_date(date_format) else "duration"
    # The quick tests spare a file of plain numbers and names from compiling any grammar.
    if "9" not in shape or (shape.rstrip("9").isalpha() and len(shape) < 5):
        return "text"
    if re.search(r"9:9|9 ?[aApP]\.?[mM]|9 ?[dhm][a-z]* ?9|P.*T9", shape) and not shape.startswith("9999-"):
        from fitcli.data.cells.durations import is_duration

        if is_duration(shape):
            return "duration"
    if _may_be_date(shape) and any(dates.spelling(shape, style) for style in (DAY_FIRST, *WITHOUT_YEAR)):
        return "date"
    unit = numbers.unit_of(shape) if shape.lstrip("-+−.,").startswith("9") else None
    return "text" if unit is None else "quantity" if unit else "number"


def _may_be_date(shape: str) -> bool:
    """A quick test that most text fails."""
    if shape[:2].isalpha() and shape[:3].lower() not in (*WEEKDAYS, *MONTHS):
        return False
    has_digits = shape.count("9") >= 3 or re.fullmatch(r"[A-Za-z]{3,9}\W{0,2}99", shape)
    return bool(has_digits and re.search("(?i)[-/.: ,']|9[TQWM]9|[a-z]{3}9", shape))


def kinds_of(cells: Sequence[str], options: ReadOptions) -> list[Kind]:
    """The kind of each of some cells that have no outer spaces."""
    kinds = [_kind_of_shape(shape, options.date_format) for shape in shapes_of(cells)]
    if options.na or options.not_na:
        for at, cell in enumerate(cells):
            if cell in options.na:
                kinds[at] = "empty"
            elif cell in options.not_na and kinds[at] == "empty":
                kinds[at] = "text"
    return kinds


def majority(kinds: Sequence[Kind]) -> Kind:
    """Half is enough for values, so that a bad cell is an error and not a change of kind."""
    counts = {kind: kinds.count(kind) for kind in VALUES}
    if kinds.count("text") > sum(counts.values()):
        return "text"
    return max(counts, key=counts.__getitem__) if any(counts.values()) else "empty"


def with_cells(column: Column, cells: Sequence[str], options: ReadOptions) -> Column:
    """The column with its kind, which some cells show only together, or with its name."""
    kinds = kinds_of(cells, options)
    present = [cell for cell, kind in zip(cells, kinds, strict=True) if kind != "empty"]
    kind = majority(kinds)
    if kind == "quantity" and "duration" in kinds:  # 45s beside 1m30s
        kind = "duration"
    elif kind == "quantity":
        is_in_one_unit = len(_in_other_units(present)) <= (1 - _SHARE_IN_ONE_UNIT) * len(present)
        kind = "number" if is_in_one_unit and not _are_levels(present, has_words="text" in kinds) else "text"
    elif kind == "number" and (formats := digit_formats(column.name, present, options)):
        kind = "duration" if formats == [options.date_format] and not has_date(formats[0]) else "date"
    elif _only_look_like_values(kind, column.name, present, options):
        kind = "text"
    return column._replace(kind=kind, cells=present)


def as_category(column: Column, levels: Sequence[str] = ()) -> Column:
    """A column that is declared to be a category. It keeps no first cell that could be taken for a value."""
    words = [cell for cell in column.cells if "9" not in shape_of(cell)]
    return column._replace(kind="text", cells=words, levels=tuple(levels), stored_unit=None)


def overruled(column: Column, kind: str) -> Column:
    """The column as --as says: "number", "category", ELAPSED, or a format of dates or times."""
    column = column._replace(given=kind, is_row_label=False, has_swapped_dates=False)
    if kind == "category":
        return as_category(column, column.levels or ())
    column = column._replace(cells=column.levels or column.cells, levels=None)
    if kind == "number":
        return column._replace(kind="number")
    return column._replace(kind="date" if kind != ELAPSED and has_date(kind) else "duration", stored_unit=None)


def as_option(name: str, kind: str) -> str:
    """--as for a column, as it would be typed in a shell."""
    return f"--as {shlex.quote(f'{name}={kind}')}"


def _only_look_like_values(kind: Kind, name: str, cells: Sequence[str], options: ReadOptions) -> bool:
    """Whether cells that each pass for a number, a date or a time are labels, as only the whole column shows."""
    if kind == "number":
        return _are_open_ranges(cells)
    if kind not in ("date", "duration") or (
        options.date_format and dates.spelling(shape_of(cells[0]), options.date_format)
    ):
        return False
    if kind == "date":
        return _are_codes(cells) or _are_spans_of_years(cells)
    return _are_ratios(name, cells) or all(re.fullmatch(_YEAR_AND_PERIOD, cell) for cell in cells)


def usual_unit(cells: Sequence[str]) -> str:
    """The commonest unit among some cells. A currency sign in a few of them counts for all."""
    counts: Counter[str] = Counter()
    for shape, count in Counter(shapes_of(cells)).items():
        if (unit := numbers.unit_of(shape)) is not None:
            counts[unit] += count
    if any(counts):
        zeros = sum(not cell.strip("0.,") for cell in cells)  # which need no unit
        counts[""] -= len(cells) if any(map(units.is_currency, counts)) else zeros
    return counts.most_common(1)[0][0] if counts else ""


def _in_other_units(cells: Sequence[str]) -> list[str]:
    """The cells that can't be converted to the commonest unit."""
    usual, found = usual_unit(cells), list(map(numbers.unit_of, shapes_of(cells)))
    odd = {unit for unit in set(found) if unit and not units.ratio(unit, usual)}
    if usual != "m" and not {"d", "wk"}.isdisjoint(found):
        odd.add("m")  # which may then be months
    return [cell for cell, unit in zip(cells, found, strict=True) if unit and unit in odd]


def _are_levels(quantities: Sequence[str], has_words: bool) -> bool:
    """Whether they repeat as a category's do, and are like 10mg beside placebo, or like 5A, 4WD and 1990s."""
    distinct = set(quantities)
    if 2 * len(distinct) > len(quantities) or len(distinct) > _MOST_LEVELS_LIKE_QUANTITIES:
        return False
    return has_words or all(map(_is_like_a_name, distinct))


def _is_like_a_name(quantity: str) -> bool:
    if re.fullmatch(r"\d+[A-Za-z]", quantity):
        return quantity[-1] not in _UNIT_LETTERS or bool(re.fullmatch(r"(19|20)\d0s", quantity))
    return bool(re.fullmatch(r"\d[A-Za-z]+", quantity)) and not units.is_known(quantity[1:])


def _are_ratios(name: str, cells: Sequence[str]) -> bool:
    """Whether cells that pass for times are dilutions such as 1:10, 1:20, 1:40, shares such as 70:30, or scores."""
    matches = [re.fullmatch(r"(0|[1-9]\d*):(0|[1-9]\d*)", cell) for cell in set(cells)]
    if not all(matches) or suggests(name, "clock"):
        return False
    if suggests(name, "ratio"):
        return True
    pairs = sorted((int(match[1]), int(match[2])) for match in matches if match)
    are_quarter_hours = all(second in (15, 30, 45) for _, second in pairs)
    are_doubling = all(a == b == 1 and later >= 2 * earlier for (a, earlier), (b, later) in pairwise(pairs))
    return len(pairs) > 1 and ((are_doubling and not are_quarter_hours) or all(sum(pair) == 100 for pair in pairs))


def _are_open_ranges(cells: Sequence[str]) -> bool:
    """Whether most are like 1935-. After an amount such as 12.50, or in only a few cells, the dash is a minus."""
    text = "\n".join(cells) + "\n"
    return 2 * text.count("-\n") > len(cells) and 2 * len(re.findall(r"(?m)^\d+ ?-$", text)) > len(cells)


def _are_spans_of_years(cells: Sequence[str]) -> bool:
    """Whether they are like 1960-64, or like the seasons 2010-11 and 2011-12, and not months."""
    distinct = set(cells)
    spans = {int(cell[:4]): int(cell[5:]) for cell in distinct if re.fullmatch(r"\d{4}[-/]\d\d", cell)}
    if len(spans) < len(distinct):  # a year has several months, but starts only one span
        return False
    lengths = {(end - start) % 100 for start, end in spans.items()}
    return (len(spans) > 1 and len(lengths) == 1) or (max(spans.values()) > 12 and max(lengths) < _LONGEST_SPAN)


def _are_codes(cells: Sequence[str]) -> bool:
    """Whether many are like 20-45-77 or 12-3456, which have only the shape of dates."""
    codes = 0
    for cell, shape in zip(cells, shapes_of(cells), strict=True):
        if shape in ("99-99-99", "9-9999", "99-9999"):
            first, second, *third = map(int, cell.split("-"))
            codes += min(first, second) > 12 or not (third or 1800 <= second <= 2200)
    return 4 * codes > len(cells)


def why_not_numeric(column: Column, source: str, hint: str = "") -> DataError:
    """The error for a column of text where numbers are needed. `hint` is for one that holds ordinary words."""
    where, name = f"{source}, column {quote(column.name)}", column.name
    if column.levels is not None:
        advice = "choose another column" if column.given else f"pass {as_option(name, 'number')} to read it as numbers"
        return DataError(f"{where} is declared to be a category, not numbers", hint or advice)
    kinds = kinds_of(column.cells, ReadOptions())
    as_levels = f"write cat({name}) if these are categories"
    if majority(kinds) == "quantity" and (odd := _in_other_units(column.cells)):
        unit = usual_unit(column.cells)
        usual = next(cell for cell in column.cells if numbers.unit_of(shape_of(cell)) == unit)
        return DataError(
            f"{where} mixes units that can't be converted, as in {quote(usual)} and {quote(odd[0])}",
            f"write them all in one unit, or {as_levels}",
        )
    texts = [cell for cell, kind in zip(column.cells, kinds, strict=True) if kind == "text"] or list(column.cells)
    if not texts:
        return DataError(f"{where} does not hold numbers", hint or "choose another column")
    example = texts[0]
    for pattern, what, advice in _familiar_texts(name, example, as_levels):
        if re.fullmatch(pattern, example):
            return DataError(f"{where} holds {what} such as {quote(example)}, not single numbers", advice)
    if is_undecodable(example):
        hint = ENCODING_HINT
    elif re.search(r"\d\W+\w+\W+\d|\d[-/ ]?[A-Z][a-zé]{2}|^[A-Z][a-zé]{2,8}\W{1,2}\d|\d\d ?[/hHQT]\d", example):
        hint = f"if these are dates, give their --date-format; {as_levels}"
    elif "number" in kinds or ("quantity" in kinds and "text" in kinds):
        hint = f"if that means no value, name it with --na; {as_levels}"
    elif re.match(r"\W{0,2}\d", example):
        hint = f"remove what is not part of the number, or {as_levels}"
    return DataError(
        f"{where} holds text such as {quote(example)}, not numbers",
        hint or "correct the cells, or choose another column",
    )


def _familiar_texts(name: str, example: str, as_levels: str) -> list[tuple[str, str, str]]:
    """Text that people have in place of a number: its pattern, what it is, and what to do about it."""
    quarters = "%Y:0%q" if ":0" in example else "%Y:%q"
    as_periods = f"pass {as_option(name, quarters)} for quarters or {as_option(name, '%Y:%m')} for months"
    return [
        (r"[<>≤≥]=? ?[-\d.,].*", "limits", "replace them with numbers, or name them as missing with --na"),
        (r"\d+ ?-", "open ranges", f"{as_levels}, or pass {as_option(name, 'number')} if they are negative"),
        (r"\W?[\d.,]+ ?(?:-|–|to|±|\+/?-) ?\W?[\d.,]+\D{0,8}", "ranges", f"split them, or {as_levels}"),
        (_YEAR_AND_PERIOD, "periods", as_periods),
        (r"\d+:\d+", "ratios or scores", f"split them, {as_levels}, or pass {as_option(name, '%H:%M')} for times"),
    ]


def named_columns(headings: list[str]) -> list[Column]:
    """An empty heading becomes c<position>, and a repeated one gets #<position>."""
    names = [heading or f"c{position}" for position, heading in enumerate(headings, 1)]
    counts = Counter(names)
    return [
        Column(f"{name}#{position}" if counts[name] > 1 else name, "empty", heading=heading)
        for position, (name, heading) in enumerate(zip(names, headings, strict=True), 1)
    ]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _squeezed(name: str) -> str:
    return re.sub(r"[\s_]+|(?<=[^\W\d])-(?=[^\W\d])", "", _folded(name))


class Columns:
    """A table's columns, found by name."""

    def __init__(self, columns: list[Column], source: str, search: Callable[[str], None] | None = None) -> None:
        """`search` looks through the rest of the source for a name, and appends to `columns` what it finds."""
        self.all, self.source, self._search = columns, source, search
        self.positions = {column.name: position for position, column in enumerate(columns)}
        self.letters = set("".join(self.positions))

    def __getitem__(self, name: str) -> Column:
        return self.all[self.positions[name]]

    @cached_property
    def _by_simpler_name(self) -> list[tuple[Callable[[str], str], dict[str, list[int]]]]:
        """From the strictest way of simplifying a name to the loosest."""
        indexes: list[tuple[Callable[[str], str], dict[str, list[int]]]] = []
        for simplify, is_aliased in ((_folded, False), (_squeezed, False), (_squeezed, True)):
            index: dict[str, list[int]] = {}
            for position, column in enumerate(self.all):
                for name in set(map(simplify, column.aliases if is_aliased else (column.name, column.heading))):
                    index.setdefault(name, []).append(position)
            indexes.append((simplify, index))
        return indexes

    def named(self, name: str) -> Column | None:
        """By exact name, else whatever the letter case and spacing, else by another row of the header."""
        if name in self.positions:
            return self[name]
        if not name.strip():
            return None
        for simplify, index in self._by_simpler_name:
            matches = [self.all[position] for position in index.get(simplify(name), ())]
            if len(matches) > 1:
                raise UsageError(
                    f"{quote(name)} could be more than one column of {self.source}",
                    f"choose from {listed(quote(column.name) for column in matches)}",
                )
            if matches:
                return matches[0]
        return None

    def find(self, name: str) -> Column | None:
        """By name, else by position from 1."""
        column, digits = self.named(name), name.strip()
        if column is None and digits.isdecimal() and len(digits) < 9 and 1 <= int(digits) <= len(self.all):
            return self.all[int(digits) - 1]
        return column

    def find_late(self, name: str) -> Column | None:
        """The last resort before a name is refused, as it may read a whole file: a JSON key can start in any row."""
        known = len(self.all)
        if self._search:
            self._search(name)
        for position, column in enumerate(self.all[known:], known):
            self.positions[column.name] = position
            self.letters.update(column.name)
        return self.named(name)
