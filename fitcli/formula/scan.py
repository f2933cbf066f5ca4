"""A table's blocks, with the row's number as one more column where a model asks for it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import BadCells, Block
from fitcli.data.table import Table
from fitcli.formula.expression import ROW

Result = TypeVar("Result")


def scan(
    table: Table, numbers: Sequence[str], labels: Sequence[str], work: Callable[[Block], Result], **options: Any
) -> Iterator[Result]:
    """As `Table.scan`, but `numbers` may name "row" though the table has no such column."""
    if ROW.name not in numbers or table.columns.named(ROW.name):
        return table.scan(numbers, labels, work, **options)
    others = [name for name in numbers if name != ROW.name]
    blocks = table.scan(others, labels, lambda block: block, **options)
    return map(work, _numbered(blocks, numbers.index(ROW.name)))


def _numbered(blocks: Iterator[Block], slot: int) -> Iterator[Block]:
    """A blank row has no number, so that it changes nothing whether it is kept, as in predict, or not."""
    count = 0
    for block in blocks:
        is_row = ~block.blank() if block.blank else np.ones(block.numbers.shape[1], bool)
        yield _with_column(block, slot, np.where(is_row, count + np.cumsum(is_row), np.nan))
        count += int(is_row.sum())


def _with_column(block: Block, slot: int, values: Array) -> Block:
    bad_cells = None
    if bad := block.bad_cells:
        mask = np.insert(bad.mask, slot, False, axis=0)
        bad_cells = BadCells(mask, lambda at, row: bad.error(at if at < slot else at - 1, row))
    return block._replace(
        numbers=np.insert(block.numbers, slot, values, axis=0),
        low=np.insert(block.low, slot, values.min(initial=np.inf)),
        high=np.insert(block.high, slot, values.max(initial=-np.inf)),
        remainders={at if at < slot else at + 1: rest for at, rest in block.remainders.items()},
        bad_cells=bad_cells,
    )
