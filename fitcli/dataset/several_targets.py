"""-y A1,A2 and -y A1..H12: the columns are stacked into one, as pandas' melt does, and each becomes a group."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import BadCells, Block
from fitcli.data.cells.labels import Labels
from fitcli.data.columns import Column, Columns
from fitcli.data.table import Table
from fitcli.errors import UsageError, quote
from fitcli.formula.column_choice import find_column, split_names
from fitcli.options.spec import Spec

Result = TypeVar("Result")
_RANGE = re.compile(r"(`[^`]+`|\w+)\s*\.\.\s*(`[^`]+`|\w+)")


def with_targets_stacked(table: Table, spec: Spec) -> tuple[Table, Spec]:
    """The long table, and the spec of a fit to each of its groups; or both unchanged, if there is one target."""
    left, tilde, right = (spec.formula or "").partition("~")
    text = spec.roles.get("target", left if tilde else "")
    if table.is_empty or not ("," in text or ".." in text) or (found := _targets(text, table.columns)) is None:
        return table, spec
    names, before, after = found
    stacked = StackedTable(table, names)
    target = f"{before}`{stacked.value}`{after}" if before or after else stacked.value
    roles = {**spec.roles, "by": ",".join(filter(None, [spec.roles.get("by"), stacked.group]))}
    if "target" in spec.roles:
        return stacked, spec._replace(roles={**roles, "target": target})
    return stacked, spec._replace(roles=roles, formula=f"{target} ~{right}")


def _targets(text: str, columns: Columns) -> tuple[list[str], str, str] | None:
    """The columns of a list or a range, and any arithmetic before and after a range, as in log(A1..H12)."""
    items = split_names(text, columns)
    if len(items) > 1:
        return list(dict.fromkeys(name for item in items for name in _listed_columns(item, columns))), "", ""
    if columns.named(text):
        return None
    if names := _range(text, columns):
        return names, "", ""
    for found in _RANGE.finditer(text):
        if not columns.named(found[0]):
            return _between(found[1], found[2], columns), text[: found.start()], text[found.end() :]
    return None


def _listed_columns(item: str, columns: Columns) -> list[str]:
    if not columns.named(item):
        if names := _range(item, columns):
            return names
        if "(" in item and "`" not in item:
            hint = "a function applies to a whole range, as in log(A1..A3)"
            raise UsageError(f"several targets must be columns, but {quote(item)} is not one", hint)
    return [find_column(item, columns).name]


def _range(text: str, columns: Columns) -> list[str]:
    """The columns of FIRST..LAST, whose names may hold any character; none if the text is something else."""
    first, dots, last = text.partition("..")
    if dots and all(columns.find(end.strip().strip("`")) for end in (first, last)):
        return _between(first, last, columns)
    return []


def _between(first: str, last: str, columns: Columns) -> list[str]:
    """In the order of the table, without the nameless, empty columns that part a sheet's blocks."""
    start, end = sorted(columns.positions[find_column(name, columns).name] for name in (first, last))
    return [column.name for column in columns.all[start : end + 1] if column.heading or column.kind != "empty"]


def _unused(name: str, columns: Columns) -> str:
    """The name, with underscores added until no column has it."""
    while name in columns.positions:
        name += "_"
    return name


class StackedTable(Table):
    """A wide table with each row once for each target. It gains the target's `value`, and its name as the `group`."""

    def __init__(self, wide: Table, targets: list[str]) -> None:
        self._wide, self._targets, self.copies = wide, targets, len(targets)
        self.name, self.is_empty, self.skips_bad_rows = wide.name, wide.is_empty, wide.skips_bad_rows
        self.notices, self.readings = wide.notices, wide.readings
        self.value, self.group = _unused("value", wide.columns), _unused("column", wide.columns)
        self._group_levels: list[str | None] = [*targets]
        filled = [name for name in targets if wide.columns[name].kind != "empty"]
        self._typical = wide.columns[(filled or targets)[0]]
        # An empty column with no heading is never a default feature, and the others keep their positions.
        hidden = {name: Column(name, "empty") for name in targets}
        added = [
            Column(self.group, "text", heading=self.group, levels=tuple(targets)),
            self._typical._replace(name=self.value, heading=self.value, aliases=(), is_row_label=False),
        ]
        self.columns = Columns([hidden.get(column.name, column) for column in wide.columns.all] + added, wide.name)

    def scan(
        self, numbers: Sequence[str], labels: Sequence[str], work: Callable[[Block], Result], *args: Any, **options: Any
    ) -> Iterator[Result]:
        wide_numbers, wide_labels = self._wide_names(numbers), self._wide_names(labels)
        slots = np.array([self._slots(name, wide_numbers) for name in numbers], int).reshape(len(numbers), self.copies)

        def stacked(block: Block) -> Result:
            long_labels = [self._labels(name, wide_labels, block) for name in labels]
            return work(self._stacked(block, slots)._replace(labels=long_labels))

        yield from self._wide.scan(wide_numbers, wide_labels, stacked, *args, **options)
        self.readings[self.value] = self.readings[self._typical.name]
        for name in set(self._targets) - {*numbers, *labels}:
            del self.readings[name]

    def _wide_names(self, names: Sequence[str]) -> list[str]:
        others = [name for name in names if name not in (self.value, self.group)]
        return list(dict.fromkeys([*others, *(self._targets if self.value in names else ())]))

    def _slots(self, name: str, wide_names: list[str]) -> list[int]:
        """For each copy of a row, where a long column's value is among the wide ones."""
        return list(map(wide_names.index, self._targets if name == self.value else [name] * self.copies))

    def _stacked(self, block: Block, slots: Array) -> Block:
        """The block in long form, apart from its labels.

        A row's copies follow each other, so the order does not depend on the blocks.
        """
        count, bad, blank = block.numbers.shape[1], block.bad_cells, block.blank

        def long(wide: Array) -> Array:
            return wide[slots].transpose(0, 2, 1).reshape(len(slots), count * self.copies)

        def bad_cell(slot: int, row: int) -> Any:
            assert bad is not None
            return bad.error(int(slots[slot, row % self.copies]), row // self.copies)

        return block._replace(
            numbers=long(block.numbers),
            places=block.places.take(np.arange(count).repeat(self.copies)),
            low=block.low[slots].min(axis=1),
            high=block.high[slots].max(axis=1),
            ragged=block.ragged * self.copies,
            remainders={
                row: np.column_stack([block.remainders.get(slot, np.zeros(count)) for slot in own]).ravel()
                for row, own in enumerate(slots.tolist())
                if not block.remainders.keys().isdisjoint(own)
            },
            bad_cells=bad and BadCells(long(bad.mask), bad_cell),
            blank=None if blank is None else lambda: blank().repeat(self.copies),
        )

    def _labels(self, name: str, wide_names: list[str], block: Block) -> Labels:
        if name == self.group:
            return Labels(np.tile(np.arange(self.copies, dtype=np.int32), block.numbers.shape[1]), self._group_levels)
        if name != self.value:
            labels = block.labels[wide_names.index(name)]
            return labels._replace(codes=labels.codes.repeat(self.copies))
        codes, levels = [], list[str | None]()
        for slot in self._slots(name, wide_names):
            codes.append(block.labels[slot].codes + len(levels))
            levels += block.labels[slot].levels
        return Labels(np.column_stack(codes).ravel(), levels)
