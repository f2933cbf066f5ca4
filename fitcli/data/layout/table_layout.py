"""One table of a file: where it starts, its columns, what tells its rows from other lines, and those it skips."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from fitcli.data.columns import Column, named_columns, with_cells
from fitcli.data.layout.chunks import Feed
from fitcli.data.layout.header import Header, header_among_rows, is_year, refuse_header_of_wrong_width
from fitcli.data.layout.lines import LineRole, SplitLine
from fitcli.data.layout.runs import FirstLines, RowRun
from fitcli.data.layout.summaries import MOST_IN_A_ROW, label_of
from fitcli.errors import quote

# Each reason is a sentence with a place for the lines.
ABOVE = "skipped {} above the table"
UNITS = "skipped {} under the header as units"
COMMENT = "skipped {} marked # as comment"
REPEAT = "skipped {} repeating the header"
NOTE = "skipped {} of notes under the table"
SUMMARIES = "skipped {} of summaries"
WRONG_WIDTH = "dropped {} with the wrong number of cells"
REMARKED = "left out the words after the last column in {}"
BLANK = ""  # not worth telling
_SUMMARY = "skipped the {label} row on {{}}"
_MOST_SPANS = 3


def summary_reason(label: str) -> str:
    return _SUMMARY.format(label=quote(label) if label else "summary")


def _is_summary(reason: str) -> bool:
    return reason.endswith(" row on {}")


class SkippedLines(NamedTuple):
    """How many lines there are, and the first runs of them."""

    total: int = 0
    spans: tuple[tuple[int, int], ...] = ()

    def told(self, row_word: str) -> str:
        if self.total == 1:
            return f"{row_word} {self.spans[0][0]}"
        spans = [str(first) if first == last else f"{first}-{last}" for first, last in self.spans[:_MOST_SPANS]]
        if len(self.spans) > _MOST_SPANS:
            spans.append("...")
        return f"{self.total:,} {row_word}s ({', '.join(spans)})"

    def then(self, later: "SkippedLines") -> "SkippedLines":
        return SkippedLines(self.total + later.total, _joined(sorted(self.spans + later.spans)))


def by_reason(skipped: Iterable[tuple[int, int, str]]) -> dict[str, SkippedLines]:
    """From runs of lines: the first, how many there are, and the reason."""
    runs: dict[str, list[tuple[int, int]]] = {}
    for line, count, reason in skipped:
        if reason != BLANK:
            runs.setdefault(reason, []).append((line, line + count - 1))
    return {
        reason: SkippedLines(sum(last + 1 - first for first, last in spans), _joined(sorted(spans)))
        for reason, spans in runs.items()
    }


def _joined(ordered: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    """As many spans as are told, and one more, once those that touch are made one."""
    spans: list[tuple[int, int]] = []
    for first, last in ordered:
        if spans and spans[-1][1] + 1 == first:
            spans[-1] = (spans[-1][0], last)
        elif len(spans) > _MOST_SPANS:
            break
        else:
            spans.append((first, last))
    return tuple(spans)


def skipped_remarks(parts: Iterable[dict[str, SkippedLines]], row_word: str) -> list[str]:
    """One remark for each reason, from the parts of a file."""
    found = sorted((item for part in parts for item in part.items()), key=lambda item: item[1].spans)
    summaries = {reason for reason, _ in found if _is_summary(reason)}
    merged: dict[str, SkippedLines] = {}
    for reason, lines in found:
        reason = SUMMARIES if reason in summaries and len(summaries) > _MOST_SPANS else reason
        merged[reason] = merged.get(reason, SkippedLines()).then(lines)
    return [lines.told(row_word).join(reason.rsplit("{}", 1)) for reason, lines in merged.items()]


class TableEnd(NamedTuple):
    last_line: int
    next_table: int  # the line of its header, or of its first row


class TableLayout:
    def __init__(self, head: FirstLines, run: RowRun, feed: Feed, is_whole: bool) -> None:
        """`is_whole` says that the file has no lines past the `head`."""
        self.dialect, self.shape, self.is_whole = head.dialect, run.shape, is_whole
        self.feed, self.source, self.row_word = feed, feed.name, feed.row_word
        self.header, self.first_line = self._header(run)
        names = self.header.names
        self.line = names.number if names else self.first_line
        self.names = [" ".join(cell.split()) for cell in names.cells] if names else []
        self._has_row_names = 0 < len(self.names) == self.shape.width - 1 and self.shape.kinds[-1] != "empty"
        self._headings = ["", *self.names] if self._has_row_names else self.names
        self.shape.widen_to_names(max((at for at, name in enumerate(self._headings, 1) if name), default=0))
        self.has_plain_header = names is not None and not names.is_comment()
        self.rows = [line for line in head.lines if line.number >= self.first_line]  # those in the head
        self.top_line = self._head_line = head.lines[0].number  # of the first line that was read
        self.earlier_tables: list[int] = []
        self.end: TableEnd | None = None  # once another table is known to follow
        self.above = [line for line in head.lines if line.number < self.first_line and not line.is_blank]
        self._titles = [line for line in self.above if line.number < self.line and not line.is_comment()]
        # Names such as 0, 1 and 2 could be a row's values too, so a line like them is data.
        self._heading_lines = {
            _folded(line)
            for line in self.above
            if self.shape.role(line) != "row" or (line.number == self.line and not _could_be_values(line))
        }

    def _header(self, run: RowRun) -> tuple[Header, int]:
        """The header as the options and the first row have it, and the line at which the data starts."""
        header, shape, has_header = run.header, run.shape, self.dialect.options.header
        if has_header is False:
            rows = [line for line in header.lines if len(line.cells) == shape.width > 1 and not line.is_comment()]
            first = rows[0] if rows else header.first_row
            return Header([], None, first), first.number
        first = header.first_row
        is_given = header.names is None and (has_header or not shape.value_columns)  # with no values, the first heads
        if names := first if is_given else header_among_rows(header, shape, self.source):
            return Header([names], names, names), names.number + 1
        if header.names is None and (above := [line for line in run.above if line.number < first.number]):
            refuse_header_of_wrong_width(above[-1], first, shape, self.source)
        return header, first.number

    def columns(self) -> list[Column]:
        """Each with its kind, going by the first rows."""
        shape, width = self.shape, self.shape.width
        # A label among numbers or dates is a summary's, or else is refused when it is read.
        rows = [row for row in self.rows if not (shape.words_and_values(row)[0] and label_of(row, shape))]
        cells = [row.cells + [""] * (width - len(row.cells)) for row in rows if shape.has_width(row)]
        others = [line.cells for line in self.header.lines if line.number != self.line and len(line.cells) == width]
        columns = named_columns((self._headings + [""] * width)[:width])
        for at, column in enumerate(columns):
            is_index = (at == 0 and not column.heading) or column.heading.startswith("Unnamed: 0")
            columns[at] = with_cells(column, [row[at] for row in cells], self.dialect.options)._replace(
                aliases=tuple(line[at] for line in others), is_row_label=is_index and bool(self.names) and width > 2
            )
        named = [at for at, column in enumerate(columns) if column.heading]
        if len(named) > 1 and named[-1] + 1 < width and columns[named[-1] + 1].kind == "empty":
            columns[named[-1] + 1 :] = [column._replace(is_aside=True) for column in columns[named[-1] + 1 :]]
        return columns

    def skipped_above(self) -> dict[str, SkippedLines]:
        """All that is above the first row, but for the names."""
        runs = [
            (line.number, 1, ABOVE if line.number < self.line else COMMENT if line.is_comment() else UNITS)
            for line in self.above
            if line.number != self.line
        ]
        if self.top_line < self._head_line:
            runs.append((self.top_line, self._head_line - self.top_line, ABOVE))
        return by_reason(runs)

    def remarks(self) -> list[str]:
        remarks, names = [], self.header.names
        has_digits = names and names.value_count and any(map(str.isdecimal, names.text))  # inf may be a name
        if names is None:
            remarks.append("found no header, so the columns are c1, c2, ...")
        elif names is self.header.first_row and has_digits and self.dialect.options.header is None:
            remarks.append(f"took {self.row_word} {names.number} as the header (else pass --no-header)")
        if self._has_row_names:
            remarks.append("took the first column, which the header leaves out, as row names")
        if self.earlier_tables and not self.dialect.options.table:
            remarks.append(f"passed over a small table at {self.row_word} {self.earlier_tables[-1]} (see --table)")
        if self.end:
            remarks.append(f"stopped after {self.row_word} {self.end.last_line}, as another table follows")
        return remarks

    def role(self, line: SplitLine) -> LineRole | Literal["repeat"]:
        """A "repeat" is one of the lines above the first row, as where files were joined."""
        role, names = self.shape.role(line), self.header.names
        if role in ("blank", "comment") or not self.shape.value_columns:
            return role
        if self.repeats_heading(line):
            return "repeat"
        is_setting = role != "row" and line.kinds[0] == "text" and len(line.filled) > 1
        if is_setting and any(line.cells[0] == title.cells[0] for title in self._titles):
            return "repeat"  # a setting, with another value
        if not line.cells[-1] and len(line.filled) == 1 and any(line.kinds == title.kinds for title in self._titles):
            return "words"  # such as 2024, where this table is titled 2023
        if names and names.kinds[0] == "text" and line.cells[0] == names.cells[0] and names.value_count:
            return "words"  # a header of other years is told from a row by its first name alone
        return role

    def repeats_heading(self, line: SplitLine) -> bool:
        return _folded(line) in self._heading_lines or line.cells[0] == "sep="

    def footer_length(self, last_first: Iterable[str]) -> int:
        """How many of some records come before a row that is plainly data, and has no summary's label."""
        length = labelled = 0
        for text in last_first:
            line = self.dialect.split(0, text)
            is_labelled = label_of(line, self.shape) is not None
            labelled += is_labelled
            if labelled > MOST_IN_A_ROW or (self.role(line) == "row" and not is_labelled):
                break
            length += 1
        return length


def _could_be_values(names: SplitLine) -> bool:
    return names.value_count == len(names.cells) and not all(map(is_year, names.cells))


def _folded(line: SplitLine) -> str:
    return "\0".join(line.cells).rstrip("\0").casefold()
