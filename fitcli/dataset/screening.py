"""Which rows of a block a fit can use, and why it can't use the others."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import BadCells, Block, Places, extremes
from fitcli.data.cells.labels import Labels
from fitcli.data.table import Table
from fitcli.dataset.plan import Plan
from fitcli.errors import DataError, counted, listed, quote
from fitcli.formula.expression import Expression
from fitcli.formula.recipe import Recipe, level_truth, scan

_FEW_BAD_CELLS = 3  # so few in a block may be slips of the hand in a column that is worth keeping
_NOT_A_FREQUENCY = "a frequency is a whole number of rows, from 0 up"


class Dropped:
    """Counts of the rows that are not used. Each is counted once, under the first reason that it meets."""

    def __init__(self) -> None:
        self.filtered = self.unreadable = self.missing = self.weightless = 0
        self.missing_in: Counter[str] = Counter()  # by column, so a row may count for several

    @property
    def dropped(self) -> int:
        return self.missing + self.unreadable + self.weightless

    def add_counts(self, other: "Dropped") -> None:
        self.filtered += other.filtered
        self.unreadable += other.unreadable
        self.missing += other.missing
        self.weightless += other.weightless
        self.missing_in += other.missing_in

    def reasons(self, has_trials: bool) -> list[str]:
        columns = [name for name, _ in sorted(self.missing_in.items(), key=lambda item: (-item[1], item[0]))]
        if len(columns) > 1:
            columns = [f"{name} ({self.missing_in[name]:,})" for name in columns]
        counts = {
            f"a missing value in {listed(columns)}" if columns else "no value for --where's arithmetic": self.missing,
            "a bad cell or width": self.unreadable,
            "no trials or weight 0" if has_trials else "weight 0": self.weightless,
        }
        return [f"{counted(count, 'row')} with {reason}" for reason, count in counts.items() if count]


class Usable(NamedTuple):
    """The rows of a block that a fit can use."""

    values: Array
    labels: list[Labels]
    places: Places
    low: Array
    high: Array
    is_target_binary: bool
    others: Dropped
    dropped_groups: tuple[Labels, Places] | None


def _count(rows: Array) -> int:
    return int(np.count_nonzero(rows))


class RowScreen:
    """Sorts the rows of each block into those that a fit can use and those that it drops."""

    def __init__(self, table: Table, recipe: Recipe, plan: Plan) -> None:
        self._table, self._recipe, self._plan = table, recipe, plan
        self._condition = recipe.roles.where
        inputs = self._condition.inputs if self._condition else []
        self._level_tests = [node for node in inputs if node.is_level_test]
        # The tests whose level no row has had so far, with the words by which a notice names each.
        self._unmatched = dict.fromkeys(recipe.level_tests, "the model") | dict.fromkeys(self._level_tests, "--where")
        self._numbers = list(dict.fromkeys([*recipe.numbers, *(node.name for node in inputs if not node.args)]))
        tested = dict.fromkeys(test.args[0].name for test in self._level_tests)
        self._labels = [*recipe.labels, *(name for name in tested if name not in recipe.labels)]

    def blocks(self) -> Iterator[Usable]:
        return scan(self._table, self._numbers, self._labels, self._usable, defers_bad_cells=True)

    def notices(self) -> list[str]:
        """A notice for each level that a comparison names but no row has, which is most likely misspelled."""
        return [
            f"{source} names {quote(test.args[1].name)}, but {test.args[0].name} has no such value"
            for test, source in self._unmatched.items()
        ]

    def _truth(self, test: Expression, block: Block) -> Array:
        return level_truth(test, block.labels[self._labels.index(test.args[0].name)])

    def _usable(self, block: Block) -> Usable:
        recipe, others = self._recipe, Dropped()
        numbers = block.numbers[: len(recipe.numbers)]
        values = recipe.values(numbers, block.remainders, block.labels)
        for test in list(self._unmatched):
            if (self._truth(test, block) == (test.op == "==")).any():
                self._unmatched.pop(test, None)  # another thread may have been first
        wanted, is_undecided = self._wanted(block)
        others.filtered = len(wanted) - _count(wanted)
        keep = self._readable(block.bad_cells, wanted, others) if block.bad_cells else wanted
        keep = self._complete(block, keep, is_undecided, others)
        keep = self._in_domain(values, keep, block.places, others)
        others.unreadable += block.ragged

        labels = recipe.all_labels(block.labels[: len(recipe.labels)], values)
        places, dropped_groups = block.places, None
        if not keep.all():
            if recipe.group_row is not None:
                dropped = wanted & ~keep
                if "frequency" in recipe.roles:
                    dropped &= values[recipe.value_rows["frequency"]] != 0
                dropped_groups = (labels[recipe.group_row].take(dropped), places.take(dropped))
            values, places = values.compress(keep, axis=1), places.take(keep)
            labels = [column.take(keep) for column in labels]
        low, high = block.low[: len(numbers)], block.high[: len(numbers)]
        if values is not numbers or np.isnan(low).any():
            low, high = extremes(values)
        return Usable(
            values=values,
            labels=labels,
            places=places,
            low=low,
            high=high,
            is_target_binary=self._is_target_binary(values, low, high),
            others=others,
            dropped_groups=dropped_groups,
        )

    def _wanted(self, block: Block) -> tuple[Array, Array | None]:
        """The rows that --where does not turn away, and those among them for which it can't tell."""
        if self._condition is None:
            return np.ones(block.numbers.shape[1], bool), None
        values = dict(zip(self._numbers, block.numbers, strict=True))
        values |= {test.text: self._truth(test, block) for test in self._level_tests}
        truth = self._condition.evaluate(values)
        return truth != 0, np.isnan(truth)

    def _readable(self, bad: BadCells, keep: Array, others: Dropped) -> Array:
        """`keep` without the rows that have a bad cell. Unless such rows are to be skipped, the first is an error."""
        rows = bad.mask.any(axis=0) & keep
        if rows.any() and not self._table.skips_bad_rows:
            row = int(rows.argmax())
            slot = int(bad.mask[:, row].argmax())
            raise self._with_better_hint(bad.error(slot, row), self._numbers[slot], _count(bad.mask[slot] & keep))
        others.unreadable += _count(rows)
        return np.asarray(keep & ~rows)

    def _with_better_hint(self, error: DataError, name: str, bad_cells: int) -> DataError:
        """The error, with a hint to leave the column out if it is a feature only by default."""
        defaults = {c for each in self._plan.formulas if each.is_default for term in each.terms for c in term.columns}
        if name not in defaults or len(defaults) == 1:
            return error
        hint = f"{name} is a feature only by default: leave it out by choosing the others with -x"
        return DataError(str(error), hint if bad_cells > _FEW_BAD_CELLS else f"{hint}; or {error.hint}")

    def _complete(self, block: Block, keep: Array, is_undecided: Array | None, others: Dropped) -> Array:
        """`keep` without the rows that lack a value.

        A column that only --where uses counts only in the rows for which it leaves the condition undecided.
        """
        gaps = {self._numbers[row]: np.isnan(block.numbers[row]) for row in np.flatnonzero(np.isnan(block.low))}
        for name, labels in zip(self._labels, block.labels, strict=True):
            if (missing := labels.are_missing()).any():
                gaps[name] = missing | gaps.get(name, False)
        if not gaps and is_undecided is None:
            return keep
        lacking = np.zeros(len(keep), bool) if is_undecided is None else keep & is_undecided
        in_model = {*self._recipe.numbers, *self._recipe.labels}
        for name, gap in gaps.items():
            rows = gap & keep if name in in_model else gap & keep & is_undecided
            if count := _count(rows):
                others.missing_in[name] = count
                lacking |= rows
        others.missing = _count(lacking)
        return np.asarray(keep & ~lacking)

    def _in_domain(self, values: Array, keep: Array, places: Places, others: Dropped) -> Array:
        """`keep` without the rows that have an impossible count, an undefined term or no weight."""
        recipe, skips = self._recipe, self._table.skips_bad_rows
        for is_wrong, problem in self._count_checks(values):
            rows = np.flatnonzero(is_wrong & keep)
            if len(rows) and not skips:
                raise self._bad_count(problem, values[:, rows[0]], places.of(rows[0]))
            keep = keep & ~is_wrong
            others.unreadable += len(rows)
        if "frequency" in recipe.roles:  # the table written out has no such row, so it is not counted as dropped
            keep = keep & (values[recipe.value_rows["frequency"]] != 0)
        if "trials" in recipe.roles:  # before 0 successes of 0 trials could be called undefined
            keep = self._weighted(values[recipe.value_rows["trials"]], keep, others)
        if len(values) > len(recipe.numbers):
            undefined = recipe.undefined(values, keep, places, skips)
            keep = keep & ~undefined
            others.unreadable += _count(undefined)
        if recipe.weights_row is not None:
            keep = self._weighted(values[recipe.weights_row], keep, others)
        return keep

    def _weighted(self, weights: Array, keep: Array, others: Dropped) -> Array:
        others.weightless += _count(keep & (weights == 0))
        return np.asarray(keep & (weights != 0))

    def _count_checks(self, values: Array) -> Iterator[tuple[Array, str]]:
        """For each rule about counts and amounts, marks the rows that break it, and gives its message."""
        rows = self._recipe.value_rows
        if "frequency" in rows:
            frequency = values[rows["frequency"]]
            yield (frequency < 0) | (frequency % 1 > 0), _NOT_A_FREQUENCY
        if self._plan.target_kind == "positive":
            yield values[rows["target"]] <= 0, "a gamma model needs amounts above zero"
        if "trials" not in rows and self._plan.target_kind != "count":
            return
        counts = values[rows["target"]]
        yield counts < 0, "a count can't be negative"
        if "trials" in rows:
            trials = values[rows["trials"]]
            yield trials < 0, "the number of trials can't be negative"
            yield counts > trials, "there are more successes than trials"
            yield (counts > 0) & (counts < 1), "with --trials the target is a count of successes, not their share"

    def _bad_count(self, problem: str, row_values: Array, place: str) -> DataError:
        roles = self._recipe.roles
        terms = [term for term in (roles.target, roles.get("trials")) if term and term.columns]
        hint = "correct the cell, or pass --skip-bad-rows"
        if problem == _NOT_A_FREQUENCY:
            terms, hint = [roles["frequency"]], "--weights takes fractions"
        cells = " and ".join(f"{term.label()} is {row_values[self._recipe.rows[term]]:g}" for term in terms)
        return DataError(f"{place}: {problem}: {cells}", hint)

    def _is_target_binary(self, values: Array, low: Array, high: Array) -> bool:
        """Whether the target is only ever 0 or 1. Its range rules out most others with no pass over the rows."""
        row = self._recipe.value_rows.get("target")
        if row is None or low[row] < 0 or high[row] > 1:
            return False
        return bool(((values[row] == 0) | (values[row] == 1)).all())
