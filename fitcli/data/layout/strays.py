"""Two stray quotes in a column, which make one valid cell of all the rows between them."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.data.columns import kinds_of
from fitcli.data.layout.records import GAP, NEWLINE, Chunk, find_quotes, split_record
from fitcli.data.layout.rows import Shape
from fitcli.data.options import ReadOptions
from fitcli.data.sources import decode, encode

_STAND_IN = "\ufffc"  # for each of the two quotes, while the lines are split without them


class Strays(NamedTuple):
    first_line: int
    last_line: int
    are_ditto_marks: bool  # each is a whole cell


def find_strays(chunk: Chunk, between: str, shape: Shape) -> Iterator[Strays]:
    """The quoted cells whose lines, read without the quotes, are all good rows of the table."""
    data, (opens, closes, _) = chunk.data, find_quotes(chunk.data, between)
    view = np.frombuffer(data, np.uint8)
    inner = " \t" if between == GAP else between  # gaps inside quotes have not been squeezed
    newlines, separators = np.flatnonzero(view == NEWLINE), np.flatnonzero(np.isin(view, list(encode(inner))))
    firsts, lasts = np.searchsorted(newlines, opens), np.searchsorted(newlines, closes)
    gaps = np.searchsorted(separators, closes) - np.searchsorted(separators, opens)
    line_starts = np.append(0, newlines + 1)
    for at in np.flatnonzero((lasts > firsts) & (gaps > 0) & (gaps % (shape.width - 1) == 0)).tolist():
        before, after = data[line_starts[firsts[at]] : opens[at]], data[closes[at] + 1 : newlines[lasts[at]]]
        inside = re.sub(f"[{re.escape(inner)}]", between, decode(data[opens[at] + 1 : closes[at]]))
        lines = _STAND_IN.join([decode(before), inside, decode(after)]).split("\n")
        rows = [split_record(line.rstrip("\r"), between) for line in lines if line.strip()]
        if all(_is_good_row(cells, shape) for cells in rows):
            are_alone = _STAND_IN in rows[0] and _STAND_IN in rows[-1]
            yield Strays(chunk.line + int(firsts[at]), chunk.line + int(lasts[at]), are_alone)


def _is_good_row(cells: list[str], shape: Shape) -> bool:
    if len(cells) != shape.width:
        return False
    valued = [cells[at] for at in shape.valued if cells[at] != _STAND_IN]
    return not valued or (any(valued) and "text" not in kinds_of(valued, ReadOptions()))
