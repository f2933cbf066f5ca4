"""--by for a curve: the small groups are fitted and profiled in batches, and reported as if each had been alone."""

from collections.abc import Callable, Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted
from fitcli.core.inference.covariance import Covariance
from fitcli.core.inference.measures import Counts, least_squares_measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Quadratics, cov_factors
from fitcli.fitting.curves.canonical import canonical_form, exact_tie
from fitcli.fitting.curves.curve_fit import is_upside_down, plateau_notice
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.intervals import limits_of, may_move, quantities_in, with_ends
from fitcli.fitting.many_curves.stacked_curve import MOST_STACKED_ROWS, ROWS_AT_ONCE, GroupedCurve, sorted_by_group
from fitcli.fitting.many_curves.stacked_search import fit_many, reference_branch
from fitcli.fitting.methods import solve
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.fitting.profiles import curve_intervals, quantities_of
from fitcli.fitting.solution import Solution
from fitcli.fitting.summary import Fit, GroupSolutions, summarise_groups
from fitcli.options.spec import Method

_GROUPS_AT_ONCE = 8_192  # which bounds the memory that their profiles take
_TIE = "other parameters draw exactly the same curve; to see them, pick this group with --where"


# Fits the group of that code by the usual route: on its rows, with that kind of intervals, and solved by that function.
FitAlone = Callable[[int, Rows, str, Callable[[Model], Solution]], Fit]


class CurveGroups:
    """`model` is the curve on all the rows."""

    def __init__(self, model: CurveModel, method: Method, covariance: Covariance | None, alone: FitAlone) -> None:
        self.model, self.method, self.covariance, self.alone = model, method, covariance, alone
        self._is_searched = method.name == "lm" and method.iters is None
        has_start = self._is_searched and method.init is not None and model.rows.size >= len(model.names)
        self.near = reference_branch(model.fitter_from(method)) if has_start else {}

    def solve_on_branch(self, own: Model) -> Solution:
        """One group, with the parameters meaning what they do for the others."""
        solution = solve(own, self.method)
        if not self.near or solution.failure:
            return solution
        assert isinstance(own, CurveModel)
        moved = canonical_form(own.fitter.projection, solution.theta, self.near)
        return solution if np.allclose(moved, solution.theta, rtol=SAME_COST, atol=0) else own.minimum_from(moved)

    def batched_fits(self) -> Iterator[Fit]:
        """Of the groups that suit a batch: small ones, under least squares."""
        model, dataset = self.model, self.model.design.dataset
        has_own_origins = model.curve is not model.design.formula.curve
        has_own_weights = model.design.formula.fitted_weights or model.design.formula.uncertain_x
        if not self._is_searched or not model.spec.loss.is_quadratic or has_own_origins or has_own_weights:
            return
        counts, free = dataset.counts.rows.astype(int), len(model.names) - len(model.parameters.held)
        codes = np.flatnonzero((counts > free) & (counts <= MOST_STACKED_ROWS) & (free > 0))
        loads = np.cumsum(np.maximum(counts[codes], ROWS_AT_ONCE // _GROUPS_AT_ONCE)) // ROWS_AT_ONCE
        for run in filter(len, np.split(codes, np.flatnonzero(np.diff(loads)) + 1)):
            rows = dataset.rows(model.design.encoding, (np.bincount(run, minlength=len(counts)) > 0).__getitem__)
            assert rows is not None
            curve = GroupedCurve(model.fitter_from(self.method), sorted_by_group(rows), counts[run])
            yield from _Run(self, curve, run).fits()


class _Run:
    """Some groups, numbered by their places in `codes`."""

    def __init__(self, whole: CurveGroups, curve: GroupedCurve, codes: Array) -> None:
        self._whole, self._model, self._curve, self._codes = whole, whole.model, curve, codes
        self._fits: dict[int, Fit] = {}

    def fits(self) -> list[Fit]:
        groups, minima = fit_many(self._curve, self._search, self._whole.near)
        if len(groups):
            self._fits.update(zip(groups.tolist(), self._batch_fits(groups, minima), strict=True))
        if self._model.spec.ci == "profile":
            self._add_profiles()
        return list(self._fits.values())

    def _fit_alone(self, group: int, ci: str = "wald", found: Solution | None = None) -> Fit:
        rows, solve_it = Rows.of(self._curve.rows_of(group)), self._whole.solve_on_branch
        return self._whole.alone(int(self._codes[group]), rows, ci, lambda model: found or solve_it(model))

    def _search(self, group: int) -> Array | None:
        fit = self._fits[group] = self._fit_alone(group)
        return fit.point if fit.status == "converged" else None

    def _batch_fits(self, groups: Array, minima: Quadratics) -> list[Fit]:
        """The fits of the groups whose minima the batch has found."""
        model, curve, covariance = self._model, self._curve, self._whole.covariance
        points, is_held = minima.points.T.copy(), ~model.parameters.is_free
        fitted = model.fitted(DoubleDouble(points))._replace(
            counts=Counts(*(field[self._codes[groups]] for field in model.design.dataset.counts)),
            kept_rows=None,
            rank=np.full(len(groups), float(len(curve.form.free))),
            cov_factor=np.moveaxis(cov_factors(minima.triangles)[:, curve.form.free], -1, 0),
            total_cost=minima.costs / 2,
        )
        if covariance is None or covariance.needs_rows or model.spec.tests:
            costs = (fitted.total_cost / fitted.counts.weight).tolist()
            solutions = (
                Solution("lm", "converged", DoubleDouble(point), point, cost, cov_factor=factor, without_error=is_held)
                for point, cost, factor in zip(points, costs, fitted.cov_factor, strict=True)
            )
            fits = [self._fit_alone(group, found=each) for group, each in zip(groups.tolist(), solutions, strict=True)]
        else:
            together = GroupSolutions(
                method="lm",
                codes=self._codes[groups],
                fitted=fitted,
                estimates=points,
                without_error=is_held,
                measures=_measures(fitted, curve.null_squares[groups]),
                digits=np.full(len(groups), np.inf),
                predict=curve.form.curve.evaluate_each,
            )
            held, fits = model.parameters.constraints(points[0]), summarise_groups(model, together, covariance)
            fits = [fit._replace(constraints=held, curve=model.curve) for fit in fits]
        if not model.named and exact_tie(curve.projection_of(groups[0]), points[0]) is not None:
            for fit in fits:
                fit.notices.insert(0, _TIE)
        for at in np.flatnonzero(is_upside_down(curve.fitter, minima.points)).tolist():
            fits[at].notices.insert(0, plateau_notice(curve.fitter, points[at]))
        return fits

    def _add_profiles(self) -> None:
        groups = np.array([group for group, fit in self._fits.items() if fit.table is not None and fit.uncertainty])
        if not len(groups):
            return
        curve, fits = self._curve, [self._fits[group] for group in groups]
        intervals = curve_intervals(
            lambda points, among: curve(points, groups[among]),
            np.array([fit.point for fit in fits]).T.copy(),
            curve.projection_of(groups[-1]),
            quantities_of(quantities_in(self._model), self._model.names),
            *limits_of(fits),
        )
        self._fits.update(zip(groups.tolist(), map(with_ends, fits, intervals.ends), strict=True))
        if may_move(self._model, self._whole.method):
            for at in intervals.lower_points:  # alone, a group moves to the lower minimum
                self._fits[groups[at]] = self._fit_alone(groups[at], ci="profile")


def _measures(fitted: Fitted, null_squares: Array) -> dict[str, Array]:
    """The measures as a curve's model has them: R² is about the mean, and there is no F test."""
    squares = 2 * fitted.total_cost
    measures = least_squares_measures(
        squares=DoubleDouble(squares),
        null_squares=DoubleDouble(null_squares),
        counts=fitted.counts,
        rank=fitted.rank,
        has_intercept=True,
        has_known_errors=fitted.has_known_errors,
    )
    measures["r_squared"] = np.where(null_squares > 0, 1 - squares / null_squares, np.nan)
    return {name: values for name, values in measures.items() if name not in ("f_statistic", "f_p_value")}
