"""The rows against which a summary is checked: all of a short group, and an even sample of a long one."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from fitcli.data.layout.claims import Group
from fitcli.data.layout.layout import Layout
from fitcli.data.layout.rows import Row

SAMPLE_ROWS = 400  # at most, and at least half as many
MOST_ROWS = 15_000  # of a group that is checked whole, which takes 10 µs a row
_SAMPLE_BYTES = 2 << 20
_GOLDEN = 0.618034


class Sampler:
    """Lines at about even steps through a table of any length."""

    def __init__(self) -> None:
        self.lines: tuple[bytes, ...] = ()
        self._step, self._next = 1, 0  # in bytes

    def add(self, data: bytes | bytearray) -> None:
        if self._next >= len(data):
            self._next -= len(data)
            return
        lines = list(self.lines)
        while len(lines) + len(data) // self._step > SAMPLE_ROWS or sum(map(len, lines)) > _SAMPLE_BYTES:
            lines, self._step = lines[::2], 2 * self._step
        while self._next < len(data):
            start, end = data.rfind(b"\n", 0, self._next) + 1, data.find(b"\n", self._next)
            lines.append(bytes(data[start:end]))
            # Even steps could all land on one level of a design that repeats.
            self._next = max(self._next + int(self._step * (0.5 + len(lines) * _GOLDEN % 1)), end + 1)
        self.lines, self._next = tuple(lines), self._next - len(data)


class Sight(NamedTuple):
    """Some lines of a table, with what is known of those above them."""

    rows: Sequence[Row]
    layout: Layout
    earlier: Sequence[bytes] = ()
    is_head: bool = False  # every line has been split, so every row can be looked at

    def group(self, own: range, left_out: Container[int], most_rows: int = MOST_ROWS) -> Group:
        """The rows at some indices. If those start at 0, the rows above are included."""
        layout = self.layout
        before = self.rows[0].line - layout.first_line if own.start == 0 and self.earlier else 0
        length = before + len(own)
        step = 1 if length <= (SAMPLE_ROWS if before else most_rows) else 2 * length // SAMPLE_ROWS
        texts = self.earlier[:: max(round(len(self.earlier) * step / before), 1)] if before else ()
        lines = list(map(layout.late_row, texts))
        rows = [row for row in lines if layout.role(row) == "row"]
        rows += [self.rows[at] for at in _spread(own, step) if at not in left_out]
        rows = [row for row in rows if len(row.cells) >= layout.shape.least_width]
        return Group(rows, length * len(rows) / max(len(lines) + len(own[::step]), 1))


def _spread(indices: range, step: int) -> Sequence[int]:
    """One in each `step`, as unevenly as a Sampler's, ending with the last."""
    if step == 1:
        return indices
    backs = (int((count + count * _GOLDEN % 1) * step) for count in reversed(range(len(indices[::step]))))
    return [indices[~min(back, len(indices) - 1)] for back in backs]
