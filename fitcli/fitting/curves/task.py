"""A curve, its rows and the user's constraints, and the way from those to the bottom of the best valleys."""

from functools import cached_property

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.marquardt import lengths
from fitcli.errors import DataError, counted
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.descent import SETTLED, Descent, Opening, Passes, descend, robust_weights
from fitcli.fitting.curves.diagnosis import (
    DOMAIN_HINT,
    OutsideDomainError,
    far_column,
    first_undefined,
    hardest_row,
    origin_hint,
    out_of_range,
)
from fitcli.fitting.curves.plain import plainest, slowest
from fitcli.fitting.curves.projection import Projection
from fitcli.fitting.curves.rank import information
from fitcli.fitting.curves.sampling import despiked, sample_of
from fitcli.fitting.curves.search import SAME_COST, Valley, search
from fitcli.fitting.curves.separable import Separable, Unphased, separable
from fitcli.fitting.curves.settings import Settings, box_of

_CONTENDER_VARIANCES = 20  # on the sample, a valley this close to the best may yet win on all the rows
_MOST_CONTENDERS = 3
_UNEVEN_WEIGHTS = 1e4  # with weights this many times apart, a few rows shape J


class Task:
    def __init__(self, curve: Curve, rows: Rows, settings: Settings) -> None:
        self.curve, self.rows, self.settings = curve, rows, settings
        self.box = box_of(curve, settings)
        holds = {j: self.box.low[j] for j in np.flatnonzero(self.box.low == self.box.high).tolist()}
        self.form = separable(curve, curve.simplified).holding(holds)
        if rows.size < max(len(self.form.free), 1):
            raise DataError(
                f"{counted(len(self.form.free), 'parameter')} can't be fitted to {counted(rows.size, 'row')}",
                "add rows, or fix parameters with --hold",
            )
        self.start = {curve.parameters.index(name): value for name, value in settings.start.items()}
        self.sample = sample_of(rows)
        self.projection = Projection(self.form, self.sample, self.box)
        bounded = np.flatnonzero(np.isfinite(self.box.low) | np.isfinite(self.box.high))
        self._unphased = Unphased(self.form, frozenset(bounded.tolist()))

    def passes(self, rows: Rows, form: Separable | None = None, is_robust: bool = True) -> Passes:
        y_length = lengths(self.sample.y * self.projection.root_weights) * np.sqrt(rows.size / len(self.sample.y))
        return Passes(form or self.form, rows, self.box, self.settings.loss if is_robust else None, float(y_length))

    def projection_at(self, point: Array) -> Projection:
        """Least squares on the sample, with the weights that the loss gives its rows at that point."""
        if self.settings.loss is None:
            return self.projection
        weights = robust_weights(self.settings.loss, self.curve.evaluate(self.sample.x, point), self.sample)
        return Projection(self.form, self.sample._replace(weights=weights), self.box)

    def descents(self) -> list[Descent]:
        """The best first, and then any others that came close."""
        if set(self.form.free) <= set(self.start):
            return [self._from_given_start()]
        if self.settings.loss is not None:
            # Bending the curve to a lone outlier can lower J without end. A true minimum is worth more than that.
            descents = [self._to_the_bottom(point) for point in self._robust_contenders()]
            return sorted(descents, key=lambda descent: (not self._is_proper(descent), descent.cost))
        descents = [self._to_the_bottom(point) for point in self._contenders()]
        lowest = min(descent.cost for descent in descents) * (1 + SAME_COST) + self.projection.floor
        # Of those that tie, one that has settled is the answer.
        return sorted(descents, key=lambda descent: (max(descent.cost, lowest), not descent.is_settled))

    def _is_proper(self, descent: Descent) -> bool:
        return descent.is_settled and not information(descent.at.jacobians[0], self.form.free).undetermined

    def _from_given_start(self) -> Descent:
        start = self.box.clip(np.array([self.start.get(j, 1.0) for j in range(len(self.curve.parameters))]))
        if self.settings.most_steps is None and self.rows.size > len(self.sample.y):
            descent = self._to_the_bottom(self._descend_from_afar(Rows.of(self.sample), start).point)
        else:
            descent = self._descend_from_afar(self.rows, start)
        if not descent.is_settled:
            return descent
        if self.settings.is_named:
            plain = self._plain(self._unphased.from_original(descent.point), self.sample)
        else:  # two terms may have changed places on the way
            plain = plainest(self.projection, descent.point, self.start)
        if np.allclose(plain, descent.point, rtol=1e-9, atol=0):
            return descent
        return descent.followed_by(self._descend(self.rows, plain))

    def _descend_from_afar(self, rows: Rows, start: Array) -> Descent:
        """Solving for the linear parameters first is usually best, but can bring two terms to cancel each other."""
        descent = self._descend(rows, start, "linear first")
        if descent.is_settled or descent.ran_out:
            return descent
        return min(descent, self._descend(rows, start, "short steps"), key=lambda each: each.cost)

    def _contenders(self) -> list[Array]:
        """The bottom of each valley of the sample that may be the lowest, in its plainest form."""
        sample, valleys = self.sample, self._search(self.sample)
        spare_rows = max(len(sample.y) - len(self.form.free), 1)
        highest = valleys[0].cost * (1 + _CONTENDER_VARIANCES / spare_rows) + self.projection.floor
        distinct: list[Valley] = []
        for valley in valleys:
            if valley.cost <= highest and not any(_is_twin(valley, other) for other in distinct):
                distinct.append(valley)
        return [self._plain(self._completed(valley, sample), sample) for valley in distinct[:_MOST_CONTENDERS]]

    def _robust_contenders(self) -> list[Array]:
        """Outliers mislead least squares, so search without the spikes, and then with the loss's own weights."""

        def bottom(rows: Batch) -> Descent:
            start = self._plain(self._completed(self._search(rows)[0], rows), rows)
            return descend(self.passes(Rows.of(self.sample)), start)

        first = bottom(despiked(self.sample))
        second = bottom(self.projection_at(first.point).rows)
        return [first.point] if abs(second.cost - first.cost) <= SAME_COST * first.cost else [first.point, second.point]

    def _search(self, sample: Batch) -> list[Valley]:
        projection = Projection(self._unphased.form, sample, self.box)
        if valleys := search(projection, self.start, stride=self.rows.size / len(sample.y), lead=self._lead):
            return valleys
        far = far_column(self.curve, sample)
        hint = origin_hint(self.curve, *far) if far else DOMAIN_HINT
        if self.settings.holds:
            hint = f"check the value of --hold, or {hint}"
        raise OutsideDomainError(self.curve, hardest_row(projection, self.start), hint)

    @cached_property
    def _lead(self) -> Array | None:
        """Holds and very uneven weights narrow the valleys, so the best fit without them is worth starting from."""
        weights = self.sample.weights
        is_uneven = weights is not None and weights.max() > _UNEVEN_WEIGHTS * weights.min()
        if not (self.settings.holds or is_uneven) or set(self._unphased.form.nonlinear) <= set(self.start):
            return None
        try:
            easier = Task(self.curve, Rows.of(self.sample._replace(weights=None)), self.settings._replace(holds={}))
            point = self.box.clip(easier._contenders()[0])
        except DataError:
            return None
        return self._unphased.from_original(point)[self._unphased.form.nonlinear]

    def _completed(self, valley: Valley, sample: Batch) -> Array:
        return np.asarray(Projection(self._unphased.form, sample, self.box).completed(valley.shape[None])[0][0])

    def _plain(self, unphased: Array, sample: Batch) -> Array:
        projection = Projection(self._unphased.form, sample, self.box)
        if all(self.curve.positions(wave).isdisjoint(self.start) for wave in projection.form.waves):
            unphased = slowest(projection, unphased)
        return self._unphased.to_original(plainest(projection, unphased, {} if self.settings.is_named else self.start))

    def _to_the_bottom(self, point: Array) -> Descent:
        unphased = self._unphased
        if not unphased.waves or set(self.form.free) <= set(self.start):
            return self._descend(self.rows, point)
        if self.rows.size > len(self.sample.y) or self.settings.loss is not None:
            passes = self.passes(self.rows, unphased.form)
            point = unphased.to_original(descend(passes, unphased.from_original(point)).point)
        descent = self._descend(self.rows, point)
        # Where x is far from 0, the last digits of a frequency move the phase by whole turns.
        wrapped = unphased.to_original(unphased.from_original(descent.point))
        if np.allclose(wrapped, descent.point, rtol=1e-9, atol=0):
            return descent
        last = descend(self.passes(self.rows), wrapped, most=0)
        return descent.followed_by(last._replace(is_settled=descent.is_settled, ran_out=descent.ran_out))

    def _descend(self, rows: Rows, start: Array, opening: Opening = "full steps") -> Descent:
        descent = descend(self.passes(rows), start, self.settings.most_steps, opening)
        if not np.isfinite(descent.cost):
            if self.start or not out_of_range(self.curve, start, self.form.free, is_minimum=False):
                raise self._undefined_at(start)
            return descent  # the search ran to the end of a double's range, which the diagnosis will say
        if descent.is_settled or descent.ran_out:
            return descent
        return self._along_corner(rows, descent)

    def _along_corner(self, rows: Rows, stuck: Descent) -> Descent:
        """abs() gives J corners, where a minimum has a slope on both sides. Hold the corner and settle the rest."""
        corners = map(self.curve.positions, self.form.corners)
        for position in sorted(frozenset().union(*corners)):
            form = self.form.holding({position: stuck.point[position]})
            held = descend(self.passes(rows, form), stuck.point)
            stuck = stuck.followed_by(descend(self.passes(rows), held.point))
            if stuck.is_settled or (held.is_settled and stuck.cost >= held.cost * (1 - SETTLED)):
                return stuck._replace(is_settled=True)
        return stuck

    def _undefined_at(self, point: Array) -> DataError:
        values = ", ".join(f"{name} = {value:.6g}" for name, value in zip(self.curve.parameters, point, strict=True))
        if row := first_undefined(self.curve, self.rows, point):
            return OutsideDomainError(self.curve, row, f"that is with {values}; change those, or use --where")
        return DataError(f"J overflows at {values}", "start nearer to the data, or leave out --init")


def _is_twin(one: Valley, other: Valley) -> bool:
    """Whether they differ only in signs and order."""
    sizes, other_sizes = np.sort(np.abs(one.shape)), np.sort(np.abs(other.shape))
    return bool((np.abs(sizes - other_sizes) <= 1e-3 * sizes).all()) and one.cost <= other.cost * (1 + SAME_COST)
