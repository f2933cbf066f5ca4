"""From a curve, its rows and the user's constraints to the lowest local minima: search, then refine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Family, Loss
from fitcli.core.families.linear import Linear
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.solvers.marquardt import Box, lengths
from fitcli.core.solvers.scale import SettledScale, settle_scale
from fitcli.errors import DataError, UsageError, counted
from fitcli.fitting.curves.canonical import canonical_form, slowest_alias
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.diagnosis import (
    DOMAIN_HINT,
    OutsideDomainError,
    far_column,
    first_undefined,
    hardest_row,
    origin_hint,
    out_of_range,
)
from fitcli.fitting.curves.losses import MARGINS, CurveLoss, Likelihood, RobustLoss, linked
from fitcli.fitting.curves.projection import LinearPhases, Projection, Separable, separable
from fitcli.fitting.curves.refinement import (
    CONVERGED,
    CurveObjective,
    Opening,
    Refinement,
    across_jump,
    information,
    refine,
)
from fitcli.fitting.curves.search import SAME_COST, LocalMinimum, averaged, despiked, sample_of, search
from fitcli.fitting.parameters import Parameters
from fitcli.formula.curve_parser import NamedCurve

_CONTENDER_VARIANCES = 20  # on the sample, a minimum this close to the best may yet win on all the rows
_MOST_CONTENDERS = 3
_HELD_BY_THE_END = 1e-2  # a parameter is, if rows at an end of the mean's range give this share of its Jacobian
_UNEVEN_WEIGHTS = 1e4  # with weights this many times apart, a few rows shape J


@dataclass
class CurveFitter:
    """One curve on some rows. Parameters go by position."""

    curve: Curve
    rows: Rows
    parameters: Parameters  # with their holds and bounds
    start: Mapping[int, float] = field(default_factory=dict)  # with every free parameter, there is no search
    family: Family = field(default_factory=Linear)  # whose mean the curve is
    loss: Loss | None = None  # None for least squares
    most_steps: int | None = None
    named: NamedCurve | None = None  # whose answer takes its canonical form, whatever the start

    def __post_init__(self) -> None:
        curve, rows = self.curve, self.rows
        self.box = box_of(self.parameters, self.start)
        holds = {j: self.box.low[j] for j in np.flatnonzero(self.box.low == self.box.high).tolist()}
        self.form = separable(curve, curve.simplified).holding(holds)
        if rows.size < max(len(self.form.free), 1):
            raise DataError(
                f"{counted(len(self.form.free), 'parameter')} can't be fitted to {counted(rows.size, 'row')}",
                "add rows, or fix parameters with --hold",
            )
        self.sample = sample_of(rows)
        self.likelihood = None
        if not self.family.is_in_units_of_y:
            self.likelihood = Likelihood(self.family, self.loss or self.family.losses[0](), self.sample.y)
        self.curve_loss = self.likelihood or (RobustLoss(self.loss) if self.loss else None)
        weighted = self.likelihood.weighted_at_first(self.sample) if self.likelihood else self.sample
        self.projection = Projection(self.form, weighted, self.box)
        bounded = np.flatnonzero(np.isfinite(self.box.low) | np.isfinite(self.box.high))
        self._phases = LinearPhases(self.form, frozenset(bounded.tolist()))

    def objective(self, rows: Rows, form: Separable | None = None) -> CurveObjective:
        return self.objective_under(self.curve_loss, rows, form)

    def objective_under(self, loss: CurveLoss | None, rows: Rows, form: Separable | None = None) -> CurveObjective:
        y_length = lengths(self.sample.y * self.projection.root_weights) * np.sqrt(rows.size / len(self.sample.y))
        return CurveObjective(form or self.form, rows, self.box, loss, float(y_length))

    def projection_at(self, point: Array) -> Projection:
        """Least squares on the sample, with the weights that the loss gives its rows at that point."""
        if self.curve_loss is None:
            return self.projection
        weights = self.curve_loss.weights(self.curve.evaluate(self.sample.x, point), self.sample)
        return Projection(self.form, self.sample._replace(weights=weights), self.box)

    def refinements(self) -> list[Refinement]:
        """The best first, and then any others that came close."""
        if set(self.form.free) <= set(self.start):
            return [self._from_given_start()]
        if self.loss and not self.likelihood:
            # Bending the curve to a lone outlier can lower J without end. A true minimum is worth more than that.
            refinements = [self._across_jumps(self._refined_from(point)) for point in self._robust_contenders()]
            return sorted(refinements, key=lambda refined: (not self.is_proper(refined), refined.cost))
        found = self._ranked(self._likely_contenders() if self.likelihood else self._contenders(self.sample))
        if self.rows.size > len(self.sample.y) and len(self.curve.columns) == 1 and not self.is_proper(found[0]):
            # Noise in the sample may have hidden a shape that all the rows show.
            means = averaged(self.rows, self.sample)
            starts = self._contenders(self.likelihood.weighted_at_first(means) if self.likelihood else means)
            return self._ranked(starts[:1], found)
        return found

    def _ranked(self, starts: list[Array], earlier: Sequence[Refinement] = ()) -> list[Refinement]:
        """The minima below the starts and any earlier ones, lowest first. Of ties, one that has settled is first."""
        refinements = [*earlier, *(self._across_jumps(self._refined_from(point)) for point in starts)]
        lowest = min(refined.cost for refined in refinements) * (1 + SAME_COST) + self.projection.floor
        return sorted(refinements, key=lambda refined: (max(refined.cost, lowest), not refined.has_converged))

    def is_proper(self, refined: Refinement) -> bool:
        """Whether it is a minimum, and not a plateau."""
        smooth = [position for position in self.form.free if position not in self.form.jumps]
        return refined.has_converged and not information(refined.jacobian, smooth).undetermined

    def _from_given_start(self) -> Refinement:
        start = self.box.clip(np.array([self.start.get(j, 1.0) for j in range(len(self.curve.parameters))]))
        if self.most_steps is None and self.rows.size > len(self.sample.y):
            refined = self._refined_from(self._refine_from_afar(Rows.of(self.sample), start).point)
        else:
            refined = self._refine_from_afar(self.rows, start)
        if not refined.has_converged:
            return refined
        if self.named:
            canonical = self._canonical(self._phases.from_original(refined.point), self.sample)
        else:  # two terms may have changed places on the way
            canonical = canonical_form(self.projection, refined.point, near=self.start)
        if np.allclose(canonical, refined.point, rtol=1e-9, atol=0):
            return refined
        return refined.followed_by(self.refine(self.rows, canonical))

    def _refine_from_afar(self, rows: Rows, start: Array) -> Refinement:
        """Solving for the linear parameters first is usually best, but can bring two terms to cancel each other."""
        refined = self.refine(rows, start, "linear first")
        if refined.has_converged or refined.ran_out:
            return refined
        return min(refined, self.refine(rows, start, "short steps"), key=lambda each: each.cost)

    def _contenders(self, sample: Batch) -> list[Array]:
        """Each local minimum of the sample that may be the lowest on all the rows, in its canonical form."""
        minima = self._search(sample)
        spare_rows = max(len(sample.y) - len(self.form.free), 1)
        highest = minima[0].cost * (1 + _CONTENDER_VARIANCES / spare_rows) + self.projection.floor
        distinct: list[LocalMinimum] = []
        for minimum in minima:
            if minimum.cost <= highest and not any(_is_twin(minimum, other) for other in distinct):
                distinct.append(minimum)
        return [self._canonical(minimum.point, sample) for minimum in distinct[:_MOST_CONTENDERS]]

    def _likely_contenders(self) -> list[Array]:
        """Search with the weights that y suggests, and again with those of the best fit so far."""

        def minima_of(weighted: Batch) -> list[Refinement]:
            return [self.refine(Rows.of(self.sample), point) for point in self._contenders(weighted)]

        minima = minima_of(self.projection.rows)
        minima += minima_of(self.projection_at(min(minima, key=lambda each: each.cost).point).rows)
        minima.sort(key=lambda each: each.cost)
        distinct = [later for earlier, later in pairwise(minima) if later.cost > earlier.cost * (1 + SAME_COST)]
        return [each.point for each in [minima[0], *distinct][:_MOST_CONTENDERS]]

    def _robust_contenders(self) -> list[Array]:
        """Outliers mislead least squares, so search without the spikes, and then with the loss's own weights."""

        def minimum_of(rows: Batch) -> Refinement:
            start = self._canonical(self._search(rows)[0].point, rows)
            return refine(self.objective(Rows.of(self.sample)), start)

        first = minimum_of(despiked(self.sample))
        second = minimum_of(self.projection_at(first.point).rows)
        return [first.point] if abs(second.cost - first.cost) <= SAME_COST * first.cost else [first.point, second.point]

    def _search(self, sample: Batch) -> list[LocalMinimum]:
        projection = Projection(self._phases.form, sample, self.box)
        if minima := search(projection, self.start, stride=self.rows.size / len(sample.y), lead=self._lead):
            return minima
        far = far_column(self.curve, sample)
        hint = origin_hint(self.curve, *far) if far else DOMAIN_HINT
        if self.parameters.held:
            hint = f"check the value of --hold, or {hint}"
        raise OutsideDomainError(self.curve, hardest_row(projection, self.start), hint)

    @cached_property
    def _lead(self) -> Array | None:
        """Holds and very uneven weights make the minima narrow, so the best fit without them is worth starting from."""
        weights = self.sample.weights
        is_uneven = weights is not None and weights.max() > _UNEVEN_WEIGHTS * weights.min()
        if not (self.parameters.held or is_uneven) or set(self._phases.form.nonlinear) <= set(self.start):
            return None
        try:
            unweighted = Rows.of(self.sample._replace(weights=None))
            easier = CurveFitter(
                self.curve, unweighted, self.parameters._replace(held={}), self.start, named=self.named
            )
            point = self.box.clip(easier._contenders(easier.sample)[0])
        except DataError:
            return None
        return self._phases.from_original(point)[self._phases.form.nonlinear]

    def _canonical(self, unphased: Array, sample: Batch) -> Array:
        """The canonical form of a point, from the same point with its phases made linear."""
        projection = Projection(self._phases.form, sample, self.box)
        if all(self.curve.positions(wave).isdisjoint(self.start) for wave in projection.form.waves):
            unphased = slowest_alias(projection, unphased)
        if self.named:
            unphased = canonical_form(projection, unphased, above=self.named.above)
        else:
            unphased = canonical_form(projection, unphased, near=self.start)
        return self._phases.to_original(unphased)

    def _refined_from(self, point: Array) -> Refinement:
        unphased = self._phases
        if not unphased.waves or set(self.form.free) <= set(self.start):
            return self.refine(self.rows, point)
        if self.rows.size > len(self.sample.y) or self.curve_loss:
            objective = self.objective(self.rows, unphased.form)
            point = unphased.to_original(refine(objective, unphased.from_original(point)).point)
        refined = self.refine(self.rows, point)
        # Where x is far from 0, the last digits of a frequency move the phase by whole turns.
        wrapped = unphased.to_original(unphased.from_original(refined.point))
        if np.allclose(wrapped, refined.point, rtol=1e-9, atol=0):
            return refined
        last = refine(self.objective(self.rows), wrapped, most=0)
        return refined.followed_by(last._replace(has_converged=refined.has_converged, ran_out=refined.ran_out))

    def refine(self, rows: Rows, start: Array, opening: Opening = "full steps") -> Refinement:
        """To the local minimum below a start, which may lie at a corner, or at an end of the mean's range."""
        refined = refine(self.objective(rows), start, self.most_steps, opening)
        if not np.isfinite(refined.cost):
            if self.start or not out_of_range(self.curve, start, self.form.free, is_minimum=False):
                raise self._undefined_at(start)
            return refined  # the search ran to the end of a double's range, which the diagnosis will say
        if self.likelihood and self.most_steps is None:
            refined = self._along_the_ends(self.likelihood, rows, refined)
        if refined.has_converged or refined.ran_out:
            return refined
        return self._along_corner(rows, refined)

    def _across_jumps(self, refined: Refinement) -> Refinement:
        for corner in self.form.corners:
            for position in sorted(self.form.jumps & self.curve.positions(corner)):
                objective = self.objective(self.rows)
                moved = refine(objective, across_jump(objective, self.sample, refined.point, corner, position))
                refined = refined.followed_by(moved) if moved.has_converged and moved.cost < refined.cost else refined
        return refined

    def _along_the_ends(self, likelihood: Likelihood, rows: Rows, refined: Refinement) -> Refinement:
        """Where the mean nears an end of its range, the weights soar and the steps jam. So near it by degrees."""
        fitted, jacobian = self.curve.linearise(self.sample.x.dense, refined.point)
        rooted = jacobian * np.sqrt(likelihood.weights(fitted, self.sample))
        at_end = rooted[:, likelihood.with_margin(MARGINS[-2]).is_at_end(fitted)]
        if refined.has_converged and not (lengths(at_end) > _HELD_BY_THE_END * lengths(rooted)).any():
            return refined
        again = refined
        for margin in MARGINS:
            again = refine(self.objective_under(likelihood.with_margin(margin), rows), again.point)
        return refined.followed_by(again) if again.cost <= refined.cost * (1 + CONVERGED) else refined

    def _along_corner(self, rows: Rows, stuck: Refinement) -> Refinement:
        """abs() gives J corners, where a minimum has a slope on both sides. Hold the corner and settle the rest."""
        corners = map(self.curve.positions, self.form.corners)
        for position in sorted(frozenset().union(*corners)):
            form = self.form.holding({position: stuck.point[position]})
            held = refine(self.objective(rows, form), stuck.point)
            stuck = stuck.followed_by(refine(self.objective(rows), held.point))
            if stuck.has_converged or (held.has_converged and stuck.cost >= held.cost * (1 - CONVERGED)):
                return stuck._replace(has_converged=True)
        return stuck

    def _undefined_at(self, point: Array) -> DataError:
        values = ", ".join(f"{name} = {value:.6g}" for name, value in zip(self.curve.parameters, point, strict=True))
        if row := first_undefined(self.curve, self.rows, point):
            return OutsideDomainError(self.curve, row, f"that is with {values}; change those, or use --where")
        return DataError(f"J overflows at {values}", "start nearer to the data, or leave out --init")


def _is_twin(one: LocalMinimum, other: LocalMinimum) -> bool:
    """Whether they differ only in signs and order."""
    sizes, other_sizes = np.sort(np.abs(one.shape)), np.sort(np.abs(other.shape))
    return bool((np.abs(sizes - other_sizes) <= 1e-3 * sizes).all()) and one.cost <= other.cost * (1 + SAME_COST)


def box_of(parameters: Parameters, start: Mapping[int, float] = {}) -> Box:
    """A parameter that is held has that value for both its bounds."""
    box = Box(np.full(len(parameters.names), -np.inf), np.full(len(parameters.names), np.inf))
    for j, name in enumerate(parameters.names):
        low, high = parameters.bounds.get(j, (-np.inf, np.inf))
        for option, values in (("--init", start), ("--hold", parameters.held)):
            if j in values and not low <= values[j] <= high:
                raise UsageError(f"{option} puts {name} at {values[j]:g}, outside its bound {low:g}:{high:g}")
        box.low[j], box.high[j] = parameters.held.get(j, low), parameters.held.get(j, high)
    return box


def settled_scale(fitter: CurveFitter, loss: Loss) -> SettledScale:
    """The dispersion of a loss that takes it from the fit: the robust SD for Huber's δ, or a negative binomial's 1/θ.

    The minimum is chosen on the sample, with a rough scale; then the scale and the fit settle on all the rows.
    """
    predictor, rows = linked(fitter.curve, fitter.family), fitter.rows

    def fitter_at(scale: float, on: Rows) -> CurveFitter:
        return replace(fitter, rows=on, loss=loss.at_scale(scale))

    def refit(scale: float, start: Array) -> Array:
        return fitter_at(scale, rows).refine(rows, start).point

    sample = Rows.of(fitter.sample)
    start = (
        replace(fitter, rows=sample if fitter.likelihood else Rows.of(despiked(fitter.sample))).refinements()[0].point
    )
    if rough := loss.next_scale(sample, predictor, start):
        start = fitter_at(rough, sample).refinements()[0].point
    return settle_scale(loss, rows, predictor, start, refit)
