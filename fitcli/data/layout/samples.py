"""The rows against which a summary is checked: all of a short group, and an even sample of a long one."""

from collections.abc import Sequence
from typing import NamedTuple

from fitcli import limits
from fitcli.data.layout.claims import Group
from fitcli.data.layout.labels import label_of
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row
from fitcli.data.sources import decode

_SAMPLE_ROWS = 400  # at most, and at least half as many
_SAMPLE_BYTES = 2 << 20


class Sampler:
    """Lines at even steps through a table of any length."""

    def __init__(self) -> None:
        self.lines: tuple[bytes, ...] = ()
        self._step, self._next = 16, 0  # in bytes

    def add(self, data: bytes | bytearray) -> None:
        if self._next >= len(data):
            self._next -= len(data)
            return
        lines = list(self.lines)
        while len(lines) + len(data) // self._step > _SAMPLE_ROWS or sum(map(len, lines)) > _SAMPLE_BYTES:
            lines, self._step = lines[::2], 2 * self._step
        while self._next < len(data):
            start, end = data.rfind(b"\n", 0, self._next) + 1, data.find(b"\n", self._next)
            lines.append(bytes(data[start:end]))
            self._next = max(self._next + self._step, end + 1)
        self.lines, self._next = tuple(lines), self._next - len(data)


class Sight(NamedTuple):
    """Some lines of a table, with what is known of those above them."""

    rows: Sequence[Row]
    layout: Layout
    earlier: Sequence[bytes] = ()

    def group(self, start: int | None, stop: int) -> Group:
        """The rows between two indices. With no `start`, from the top of the table."""
        layout, own = self.layout, range(start or 0, stop)
        if start is None and self.rows[stop].line < layout.head_end:
            rows = [row for row in layout.rows if row.line < self.rows[stop].line and self._is_data(row)]
            return Group(rows, len(rows))
        before = 0 if start is not None else self.rows[0].line - layout.first_line
        length = before + len(own)
        step = 1 if length <= limits.HEAD_LINES else 2 * length // _SAMPLE_ROWS
        texts = self.earlier[:: max(round(len(self.earlier) * step / before), 1)] if before else ()
        lines = [layout.dialect.row(layout.first_line, decode(text).rstrip("\r")) for text in texts]
        lines += [self.rows[at] for at in reversed(own[::-step])]
        rows = list(filter(self._is_data, lines))
        return Group(rows, length * len(rows) / max(len(lines), 1))

    def _is_data(self, row: Row) -> bool:
        role = self.layout.role(row)
        if role == "labelled" and (label := label_of(row, self.layout.shape)):
            return self.layout.shape.role(row) == "row" and not self.layout.verdicts.get(label.form)
        return role == "row"
