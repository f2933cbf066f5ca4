"""What needs a quantile of all the rows before any can be summed: the knots of ns(), and the spans of time of --cv.

The input is still read once. Its usable rows wait in a spool, so memory stays within the budget.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.data.spool import Spool, memory_budget
from fitcli.dataset.screening import Usable
from fitcli.errors import DataError
from fitcli.formula.expression import Expression, call, number
from fitcli.formula.recipe import Recipe
from fitcli.formula.splines import knots_at, spline_column
from fitcli.formula.terms import Variable
from fitcli.threads import ordered_map

_DIGIT_BITS = 16
_SIGN_BIT = np.uint64(1 << 63)


class SpooledRows:
    """The usable blocks, to be gone through several times. Their arrays are in the spool, and the rest is small."""

    def __init__(self, blocks: Iterable[Usable], recipe: Recipe) -> None:
        self._recipe, self._frequency_row = recipe, recipe.value_rows.get("frequency")
        self._arrays: Spool[tuple[Array, list[Array], range | Array]] = Spool(memory_budget() // 4)
        self._shells: list[Usable] = []
        self.count = 0  # of the rows, each as many times as its frequency
        nothing = np.empty(0)
        for block in blocks:
            codes = [labels.codes for labels in block.labels]
            size = block.values.nbytes + sum(each.nbytes for each in codes)
            self._arrays.append((block.values, codes, block.places.lines), size)
            labels = [each._replace(codes=nothing) for each in block.labels]
            self._shells.append(
                block._replace(values=nothing, labels=labels, places=block.places._replace(lines=nothing))
            )
            frequencies = self._frequencies(block.values)
            self.count += block.values.shape[1] if frequencies is None else int(frequencies.sum())

    def _frequencies(self, values: Array) -> Array | None:
        return None if self._frequency_row is None else values[self._frequency_row]

    def blocks(self, knotted: dict[Variable, Variable]) -> Iterator[Usable]:
        """The blocks as they came, but with the values of the splines, now that those have their knots."""

        def restored(position: int) -> Usable:
            shell, (values, codes, lines) = self._shells[position], self._arrays[position]
            if knotted:
                values = values.copy()
                for before, after in knotted.items():
                    row = self._recipe.row_of(before)
                    values[row] = spline_column(values[row], *(arg.value for arg in after.expression.args[1:]))
            return shell._replace(
                values=values,
                labels=[each._replace(codes=own) for each, own in zip(shell.labels, codes, strict=True)],
                places=shell.places._replace(lines=lines),
                low=values.min(axis=1, initial=np.inf),
                high=values.max(axis=1, initial=-np.inf),
            )

        return ordered_map(restored, range(len(self._shells)))

    def order_statistics(self, row: int, ranks: Array) -> Array:
        """The values that sorting a row would put at these ranks, from 0.

        This is radix selection: each pass counts the next 16 bits of the values that agree with an answer so far.
        """
        found, ranks = np.zeros(len(ranks), np.uint64), ranks.astype(float)
        for shift in range(64 - _DIGIT_BITS, -1, -_DIGIT_BITS):
            counts = {prefix: np.zeros(1 << _DIGIT_BITS) for prefix in found.tolist()}
            for values, _, _ in self._arrays:
                leading, frequencies = _sortable_bits(values[row]) >> shift, self._frequencies(values)
                prefixes = leading >> _DIGIT_BITS
                for prefix, own in counts.items():
                    agree = np.flatnonzero(prefixes == prefix)
                    digits = leading[agree].astype(np.uint16)
                    np.add.at(own, digits, 1.0 if frequencies is None else frequencies[agree])
            for at, prefix in enumerate(found.tolist()):
                up_to = np.cumsum(counts[prefix])
                digit = int(np.searchsorted(up_to, ranks[at], side="right"))
                ranks[at] -= up_to[digit] - counts[prefix][digit]
                found[at] = prefix << _DIGIT_BITS | digit
        return np.where(found >= _SIGN_BIT, found ^ _SIGN_BIT, ~found).view(float)

    def quantiles(self, row: int, parts: int) -> Array:
        """The quantiles at 0, 1/parts, ... 1, interpolated between two rows as R's and numpy's are by default."""
        ranks, excess = np.divmod(np.arange(parts + 1) * (self.count - 1), parts)
        below, above = np.split(self.order_statistics(row, np.concatenate([ranks, ranks + (excess > 0)])), 2)
        return np.asarray(below + (above - below) * (excess / parts))

    def with_knots(self, source: str) -> dict[Variable, Variable]:
        """Maps each spline variable that lacks knots to a copy that has them, at quantiles of its x."""
        knots_of: dict[tuple[Expression, ...], Array | None] = {}
        knotted = {}
        for variable in (each for each in self._recipe.variables if each.lacks_knots):
            x, df, place = variable.expression.args
            if (x, df) not in knots_of:
                knots_of[x, df] = knots_at(self.quantiles(self._recipe.row_of(variable), int(df.value)))
            if (knots := knots_of[x, df]) is None:
                raise DataError(
                    f"{source}: ns({x.label}, {df.label}) has nowhere to put its knots, as most rows share one value",
                    "use poly(), or cat() if there are few values",
                )
            knotted[variable] = Variable(variable.name, call("ns", x, df, place, *map(number, knots)))
        return knotted

    def span_starts(self, row: int, spans: int) -> Array:
        """The first time of each span but the first.

        The spans have equal numbers of rows, apart from ties and a remainder.
        """
        size = self.count // spans
        earliest, *starts = self.order_statistics(
            row, np.array([0, *(self.count - size * np.arange(spans - 1, 0, -1))]).clip(max=self.count - 1)
        )
        return np.setdiff1d(starts, [earliest])


def _sortable_bits(values: Array) -> Array:
    """Unsigned integers in the same order as the doubles."""
    bits = values.view(np.uint64)
    return np.where(bits >= _SIGN_BIT, ~bits, bits | _SIGN_BIT)
