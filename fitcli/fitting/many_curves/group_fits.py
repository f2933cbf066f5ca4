"""--by for a curve: the small groups are fitted and profiled in batches, and reported as if each had been alone."""

from collections.abc import Callable, Iterator

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Fitted
from fitcli.core.inference.coefficients import coefficient_table
from fitcli.core.inference.covariance import Covariance, Uncertainty
from fitcli.core.inference.measures import Counts, least_squares_measures
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Rows
from fitcli.core.solvers.marquardt import Quadratics, cov_factors
from fitcli.fitting.advice import serial_correlation
from fitcli.fitting.curves.canonical import canonical_form, exact_tie, exchangeable_pairs
from fitcli.fitting.curves.search import SAME_COST
from fitcli.fitting.intervals import limits_of, may_move, quantities_in, with_ends
from fitcli.fitting.many_curves.stacked_curve import MOST_STACKED_ROWS, ROWS_AT_ONCE, GroupedCurve, sorted_by_group
from fitcli.fitting.many_curves.stacked_search import fit_many, reference_branch
from fitcli.fitting.methods import solve
from fitcli.fitting.models.base import Model
from fitcli.fitting.models.curve_model import CurveModel
from fitcli.fitting.profiles import mirrored_parameters, profile_intervals, quantities_of
from fitcli.fitting.quantities import derived_notices, derived_table
from fitcli.fitting.solution import Solution
from fitcli.fitting.summary import Fit, model_questions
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
        """What `summarise` gives for each."""
        model, curve, covariance, free = self._model, self._curve, self._whole.covariance, self._curve.form.free
        counts = Counts(*(field[self._codes[groups]] for field in model.design.dataset.counts))
        points, costs = minima.points.T.copy(), (minima.costs / (2 * counts.weight)).tolist()
        factors = np.moveaxis(cov_factors(minima.triangles)[:, free], -1, 0)
        is_held = ~np.isin(np.arange(len(model.names)), free)
        has_tie = not model.named and exact_tie(curve.projection_of(groups[0]), points[0]) is not None
        notices = (_TIE,) if has_tie else ()
        if covariance is None or covariance.needs_rows or model.spec.tests:
            solutions = (
                Solution("lm", "converged", DoubleDouble(point), point, cost, 0, factor, without_error=is_held)
                for point, cost, factor in zip(points, costs, factors, strict=True)
            )
            return [
                self._fit_alone(group, found=solution._replace(notices=notices))
                for group, solution in zip(groups.tolist(), solutions, strict=True)
            ]

        fitted = Fitted(
            point=points,
            loss=model.loss,
            predictor=model.predictor,
            counts=counts,
            kept_rows=None,
            rank=np.full(len(groups), float(len(free))),
            has_intercept=True,
            has_known_errors="sigma" in model.spec.roles,
            cov_factor=factors,
            total_cost=minima.costs / 2,
        )
        errors = covariance.at(fitted)
        assert errors.variance is not None and model.design.dataset.groups is not None
        tables = coefficient_table(points, model.basis, errors, level=model.spec.level, without_error=is_held)
        measures = self._measures(groups, fitted)
        values, names = np.column_stack(list(measures.values())).tolist(), model.design.dataset.groups.names
        rows, constraints = counts.rows.astype(int).tolist(), model.parameters.constraints(points[0])
        fits = [
            Fit(
                method="lm",
                status="converged",
                rows=rows[at],
                cost=costs[at],
                table=tables[at],
                metrics=dict(zip(measures, values[at], strict=True)),
                notices=list(notices),
                point=points[at],
                uncertainty=Uncertainty(errors.cov_factor[at], errors.degrees_of_freedom[at], errors.variance[at]),
                group=names[code],
                code=code,
                constraints=constraints,
                curve=model.curve,
            )
            for at, code in enumerate(self._codes[groups].tolist())
        ]
        self._note_serial_correlation(fits, points)
        if not (questions := model_questions(model)):
            return fits
        without_error = np.zeros(points.shape, bool)
        derived = derived_table(
            questions, points, model.basis, errors, level=model.spec.level, without_error=without_error
        )
        for at in np.flatnonzero(np.isnan(derived[..., :2]).any(axis=(1, 2))).tolist():
            fits[at].notices.extend(derived_notices(questions, derived[at], tables[at]))
        return [fit._replace(derived=own) for fit, own in zip(fits, derived, strict=True)]

    def _note_serial_correlation(self, fits: list[Fit], points: Array) -> None:
        model, codes = self._model, np.array([fit.code for fit in fits])
        run = model.design.dataset.tail_run(model.design.encoding, slice(codes.min(), codes.max() + 1))
        if run is None or not (is_own := np.isin(run.roles["cell"], codes)).any():
            return
        run, places = run.take(np.flatnonzero(is_own)), np.zeros(codes.max() + 1, int)
        places[codes] = np.arange(len(codes))
        one_row_each = run.x._replace(dense=run.x.dense[..., None])
        z = model.predictor.evaluate(one_row_each, points[places[run.roles["cell"]]])[:, 0]
        for code, notice in serial_correlation(run, z, model.family, model.loss).items():
            fits[places[code]].notices.append(notice)

    def _measures(self, groups: Array, fitted: Fitted) -> dict[str, Array]:
        """As a curve's model has them: R² is about the mean, and there is no F test."""
        squares, null_squares = 2 * fitted.total_cost, self._curve.null_squares[groups]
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

    def _add_profiles(self) -> None:
        groups = np.array([group for group, fit in self._fits.items() if fit.table is not None and fit.uncertainty])
        if not len(groups):
            return
        curve, fits = self._curve, [self._fits[group] for group in groups]
        points, (rises, half_widths) = np.array([fit.point for fit in fits]).T.copy(), limits_of(fits)
        minima = curve(points, groups)
        example = curve.projection_of(groups[-1]), points[:, -1]
        intervals = profile_intervals(
            lambda points, among: curve(points, groups[among]),
            minima,
            curve.box,
            rises=rises,
            half_widths=half_widths,
            quantities=quantities_of(quantities_in(self._model), self._model.names),
            keeps_sign=mirrored_parameters(*example),
            keeps_order=exchangeable_pairs(*example),
        )
        self._fits.update(zip(groups.tolist(), map(with_ends, fits, intervals.ends), strict=True))
        # Alone, a group moves to a lower minimum, and may have parameters too extreme for the batch.
        lower = intervals.lower_points if may_move(self._model, self._whole.method) else {}
        for at in {*lower, *np.flatnonzero(np.isinf(minima.costs))}:
            self._fits[groups[at]] = self._fit_alone(groups[at], ci="profile")
