"""--share: one curve on every group, as a single model whose parameters are the shared ones and each group's own."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.inference.distributions import chi_squared_tail, f_tail
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.matrix import Batch, Matrix
from fitcli.core.solvers.driver import Trace
from fitcli.core.solvers.marquardt import column_lengths
from fitcli.dataset.design import Design
from fitcli.errors import DataError, UsageError, counted, listed, quote
from fitcli.fitting.curves.curve import Curve
from fitcli.fitting.curves.losses import linked
from fitcli.fitting.curves.refinement import TAKES_PART
from fitcli.fitting.hypotheses import HypothesisTest
from fitcli.fitting.many_curves.sharing import JointFitter, JointMinimum
from fitcli.fitting.models.curve_model import CurveModel, identity_basis
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.profiles import Intervals, mirrored_parameters, profile_intervals, quantities_of
from fitcli.fitting.solution import Failure, Solution
from fitcli.fitting.summary import Fit
from fitcli.formula.expression import Expression, parameter
from fitcli.options.spec import Method, Spec

Item = TypeVar("Item")

_SETTLED = 1e-8  # the share of the cost that a step may still promise to gain at a minimum
_RANK_TOLERANCE = 1e-10  # with columns of length 1, a singular value under this is rounding
_PARAMETER_ROUNDING = 16 * np.finfo(float).eps  # as a share of a parameter's value
_REFITTED_ROWS = 50_000  # rows × profiles, up to which every group is refitted at each step of each profile


def check_sharing(spec: Spec, method: Method, is_grouped: bool) -> None:
    if not spec.curve:
        raise UsageError("--share can't apply without --curve", "a line shares what has no interaction: -x 'x + g'")
    if not is_grouped:
        raise UsageError("--share can't apply without --by or several targets", "name the groups with --by COLUMN")
    if method.name != "lm" or method.iters is not None:
        raise UsageError("--share can't apply to --method gd or --iters")
    if spec.loss.errors == "m-estimator" or spec.loss.needs_scale:
        what = spec.loss.label if spec.family.is_in_units_of_y else f"a {spec.family.name} model"
        raise UsageError(f"--share can't apply to {what}", "it takes --robust, whose errors allow for extra scatter")
    if "sigma_x" in spec.roles:
        raise UsageError("--share can't apply together with --sigma-x")
    for option, texts in (("--hold", spec.holds), ("--bound", spec.bounds), ("--init", [method.init or ""])):
        if any("[" in text for text in texts):
            raise UsageError(f"{option} applies to every group alike", "name the parameter without its [level]")


def shared_model(spec: Spec, design: Design) -> "SharedModel":
    if not (rule := design.formula.fitted_weights):
        return SharedModel(spec, design)
    from fitcli.fitting.reweighting import reweighted_model

    return cast(SharedModel, reweighted_model(SharedModel, spec, design, rule))


class SharingTest(NamedTuple):
    """The test of the shared fit against a separate curve for each group."""

    test: HypothesisTest
    residual_df: float  # of F; infinite where the statistic is the likelihood ratio's χ²


class SharedCurve(NamedTuple):
    """A predictor for rows whose last column is their group's number."""

    curve: Curve
    places: Array  # (the curve's parameters, groups): where each is among the model's
    shared: list[int]

    def _own_points(self, x: Matrix, points: Array) -> tuple[Array, Array]:
        """Each row's columns and its group's parameters, so that the curve takes each row as a group of one."""
        return x.dense[:-1, :, None], points[..., self.places.T[x.dense[-1].astype(int)]]

    def evaluate(self, x: Matrix, points: Array) -> Array:
        columns, own = self._own_points(x, points)
        return self.curve.evaluate(x._replace(dense=columns), own)[..., 0]

    def jacobian(self, x: Matrix, point: Array) -> Matrix:
        slopes = self.curve.linearise(*self._own_points(x, point))[1][..., 0].T
        slots, own = np.delete(self.places, self.shared, axis=0), np.delete(slopes, self.shared, axis=0)
        return Matrix(
            len(point), slopes[self.shared], self.places[self.shared, 0], slots[:, x.dense[-1].astype(int)], own
        )


class SharedModel(CurveModel):
    """One curve for all the groups.

    Each of its parameters appears once in θ if it is shared or held, and else once for each group.
    """

    def __init__(self, spec: Spec, design: Design) -> None:
        assert design.rows is not None
        count = len(design.formula.terms)  # rows that were reweighted already have their group's number
        design = design._replace(rows=design.rows.mapped(lambda batch: _with_columns(batch, batch.x.dense[:count])))
        super().__init__(spec, design)
        assert design.dataset.groups is not None and self.curve is not None
        self.pooled, groups, table = CurveModel(spec, design), design.dataset.groups, self.parameters
        self._counts = design.dataset.counts.rows.astype(int)
        self.codes = np.flatnonzero(self._counts)  # of the groups that have rows
        self.levels = [groups.names[code] for code in self.codes]
        numbers = np.cumsum(self._counts > 0) - 1
        self.order = [int(numbers[code]) for code in groups.order() if self._counts[code]]
        self.named_as_shared = _named_as_shared(spec.share, table)
        self.shared = sorted({*self.named_as_shared, *table.held})

        names: list[str] = []
        self.places = np.empty((len(table.names), len(self.codes)), int)
        for j, name in enumerate(table.names):
            own = [name] if j in self.shared else [f"{name}[{self.levels[group]}]" for group in self.order]
            self.places[j, self.order] = len(names) + np.arange(len(own))
            names += own
        # For each of the model's parameters, the first place where it stands in the flattened (p, groups).
        self._firsts = np.unique(self.places, return_index=True)[1]
        if len(names) > limits.DIRECT_TERMS:
            reason = f"--share would give {len(names):,} parameters, and a joint fit takes {limits.DIRECT_TERMS:,}"
            raise DataError(reason, "fit some of the groups together, and --hold the shared values for all")
        if self.rows.size < (free := len(names) - len(table.held)):
            rows = counted(self.rows.size, "row")
            raise DataError(f"{counted(free, 'parameter')} can't be fitted to {rows}", "share more of them")
        self.parameters = Parameters(
            names,
            has_intercept=False,
            held={int(self.places[j, 0]): value for j, value in table.held.items()},
            bounds={int(place): ends for j, ends in table.bounds.items() for place in self.places[j]},
        )
        self.predictor = linked(SharedCurve(self._curve, self.places, self.shared), self.family)
        self.basis = identity_basis(len(names))

        def with_numbers(batch: Batch) -> Batch:
            return _with_columns(batch, np.vstack([batch.x.dense, numbers[batch.roles["cell"]]]))

        self.design = design._replace(rows=self.rows.mapped(with_numbers))
        # The groups share the origin of an exponential in time.
        self.notices = [notice.replace(" in each group", "") for notice in self.notices]
        self._joint: JointMinimum | None = None  # the last that was found

    @cached_property
    def _fitter(self) -> JointFitter:
        return JointFitter(self.pooled.fitter_from(Method("lm")), self.shared, self._counts)

    @cached_property
    def minimum(self) -> Solution:
        return self._from_pooled(self.pooled.minimum)

    def solve(self, method: Method, trace: Trace | None = None) -> Solution:
        """The joint minimum. Any --init names the curve's parameters, and is the start for every group."""
        if method.init is None:
            return self.minimum
        self._fitter = JointFitter(self.pooled.fitter_from(method), self.shared, self._counts)
        return self._from_pooled(self.pooled.solve(method))

    def minimum_from(self, theta: Array, **changes: Any) -> Solution:
        if len(self.names) == len(self.places):
            return self._from_pooled(self.pooled.minimum_from(theta))
        return self._solution(self._fitter.minimum_from(theta[self.places]))

    def _from_pooled(self, pooled: Solution) -> Solution:
        """The joint minimum, starting from the one curve through all the rows.

        With everything shared, that curve is the answer.
        """
        if len(self.names) > len(self.places):
            return self._solution(self._fitter.minimum(pooled.theta))
        if not pooled.failure:
            self._joint = self._fitter.at(np.tile(pooled.theta[:, None], len(self.codes)))
        return pooled

    def _solution(self, joint: JointMinimum) -> Solution:
        """A joint minimum as a solution with its covariance factor, or as a failure if it did not settle."""
        theta = np.empty(len(self.names))
        theta[self.places] = joint.at.points
        solution = Solution("lm", "converged", DoubleDouble(theta), theta, cost=joint.total / (2 * self.weight))
        if not joint.promise * joint.total <= _SETTLED * joint.total + _rounding(joint) ** 2:
            names = listed(self.pooled.names[j] for j in self.named_as_shared)
            growth = np.nan_to_num(np.abs(joint.at.points / self.pooled.minimum.theta[:, None]))
            furthest = self.places.flat[growth.argmax()]
            reason = (
                f"the joint fit did not settle: with {names} shared, J goes on falling as parameters run off, "
                f"and {self.names[furthest]} has reached {theta[furthest]:.3g}"
            )
            hint = "limit it with --hold or --bound; or to compare the groups, use --share none with --test or --derive"
            return solution._replace(status="unbounded", failure=Failure(reason, hint))
        if len(joint.failures) == len(self.codes):
            message, hint = joint.failures[self.order[0]]
            reason = f"no group has a fit to trust; in {quote(self.levels[self.order[0]])}, {message}"
            return solution._replace(status="unbounded", failure=Failure(reason, hint))

        self._joint = joint
        cov_factor, is_undetermined = self._covariance(joint)
        is_lost = np.zeros(len(theta), bool)
        is_lost[self.places[np.ix_(joint.cost.own, list(joint.failures))]] = True
        constraints = self.parameters.constraints(theta)
        return solution._replace(
            theta=np.where(is_lost, np.nan, theta),
            cov_factor=cov_factor,
            without_error=is_undetermined | is_lost | [name in constraints for name in self.names],
            notices=tuple(self._notices(joint, is_undetermined & ~is_lost, constraints)),
        )

    def _notices(self, joint: JointMinimum, is_undetermined: Array, constraints: dict[str, str]) -> Iterator[str]:
        if failed := [group for group in self.order if group in joint.failures]:
            some, first = f"{len(failed):,} of {counted(len(self.codes), 'group')}", quote(self.levels[failed[0]])
            yield f"{some} gave no estimates of their own; in {first}, {joint.failures[failed[0]].message}"
        if is_undetermined.any():
            names = listed(self.names[place] for place in np.flatnonzero(is_undetermined))
            yield (
                f"this sharing leaves {names} undetermined: other values fit as well, so there is no standard error; "
                "share more parameters, or --hold one"
            )
        if on_bound := [name for name, why in constraints.items() if why == "at bound"]:
            yield f"{listed(on_bound)} ended on a bound, where there is no standard error"

    def _covariance(self, joint: JointMinimum) -> tuple[Array, Array]:
        """A factor of the inverse Hessian, block by block, and marks on the parameters that the data leave open.

        Its columns are each group's own errors, and then the shared parameters' errors, which every group's follow.
        """
        own, shared, size = joint.cost.own, self.shared, len(joint.cost.own)
        constraints = self.parameters.constraints(joint.at.points.ravel()[self._firsts])
        is_free = np.array([name not in constraints for name in self.names])[self.places]
        lengths = np.where(is_free, column_lengths(joint.at.triangles), 0.0)
        triangles = joint.cost.own_first(joint.at)[:-1].T  # (groups, rows, columns)
        own_factors, own_inverses, own_nulls = _inverted(triangles[:, :size, :size], lengths[own].T)
        follows = -own_inverses @ triangles[:, :size, size:]  # how the own parameters move with the shared ones
        shared_lengths = np.linalg.norm(lengths[shared], axis=1)
        stacked = triangles[:, size:, size:].reshape(len(self.codes) * len(shared), len(shared))
        shared_factor, _, shared_nulls = _inverted(stacked, shared_lengths)

        own_places = self.places[own].T
        factor = np.zeros((len(self.names), own_places.size + len(shared)))
        factor[own_places[..., None], np.arange(own_places.size).reshape(len(self.codes), 1, size)] = own_factors
        factor[own_places, own_places.size :] = follows @ shared_factor
        factor[self.places[shared, 0], own_places.size :] = shared_factor
        shares = np.zeros(len(self.names))
        own_nulls = np.concatenate([own_nulls, follows @ shared_nulls], axis=-1)
        shares[own_places] = np.where(lengths[own].T > 0, np.linalg.norm(own_nulls, axis=-1) * lengths[own].T, 1.0)
        shares[self.places[shared, 0]] = np.where(
            shared_lengths > 0, np.linalg.norm(shared_nulls, axis=-1) * shared_lengths, 1.0
        )
        is_undetermined = (shares > TAKES_PART) & [name not in constraints for name in self.names]
        return factor[:, factor.any(axis=0)], is_undetermined

    def sharing_test(self, solution: Solution) -> SharingTest | None:
        """The extra sum of squares F test, or the likelihood ratio's. None if nothing is shared."""
        names = [self.pooled.names[j] for j in self.named_as_shared if j not in self.pooled.parameters.held]
        if not names or self._joint is None or len(self.codes) < 2:
            return None
        separate, rank = self._fitter.separate_cost(self._joint)
        # Parameters that ended on a bound, or ran off, count on both sides.
        on_bound = len(self.parameters.constraints(solution.theta)) - len(self.parameters.held)
        df = rank - int(self.rank(solution)) - on_bound - int(np.isnan(solution.theta).sum())
        rise = max(self._joint.total - separate, 0.0)
        hypothesis = f"sharing {', '.join(names)}"
        if not (self.loss.is_quadratic or self.loss.errors == "pearson") or "sigma" in self.spec.roles:
            tail = chi_squared_tail(rise, df) if df > 0 else np.nan
            return SharingTest(HypothesisTest(hypothesis, df, rise, tail), np.inf)
        residual_df = float(self.counts.rows) - rank
        statistic = np.array(rise / df / (np.array(separate) / residual_df) if df > 0 and residual_df > 0 else np.nan)
        p_value = f_tail(statistic, np.array(float(df)), np.array(residual_df))
        return SharingTest(HypothesisTest(hypothesis, df, float(statistic), float(p_value)), residual_df)

    def parts(self, fit: Fit) -> list[Fit]:
        """The joint fit as one for each group, with the errors of the curve's parameters there: to save and to draw."""
        parts = []
        for group in self.order:
            places, code = self.places[:, group], int(self.codes[group])
            part = fit._replace(group=self.levels[group], code=code, rows=int(self._counts[code]), derived=None)
            if fit.table is not None and fit.point is not None and fit.uncertainty is not None:
                factor = np.linalg.qr(fit.uncertainty.cov_factor[places].T).R.T
                errors = Uncertainty(factor, fit.uncertainty.degrees_of_freedom, fit.uncertainty.variance)
                part = part._replace(table=fit.table[places], point=fit.point[places], uncertainty=errors)
            if self._joint and (failure := self._joint.failures.get(group)):
                part = part._replace(status="unbounded", failure=failure, table=None)
            parts.append(part)
        return parts

    def intervals(
        self, solution: Solution, quantities: Sequence[Expression], rise: float, half_widths: Array
    ) -> Intervals:
        """Profile intervals of the quantities.

        Each profile moves the shared parameters and those of its focus, which is the groups that its quantity names.
        """
        found = Intervals(np.full((1, len(quantities), 2), np.nan), {})
        if self._joint is None:
            return found
        cost, curve = self._joint.cost, self.pooled.names
        in_curve, groups = np.divmod(self._firsts, len(self.codes))
        meanings = dict(zip(self.names, zip(in_curve.tolist(), groups.tolist(), strict=True), strict=True))
        # Quantities that differ only in their groups become one expression, and so share a batch.
        asked: dict[int, list[tuple[int, tuple[int, ...], Expression]]] = {}
        for number in np.flatnonzero(half_widths > 0).tolist():
            own = {name: meanings[name] for name in quantities[number].parameters if meanings[name][0] in cost.own}
            named = tuple(dict.fromkeys(group for _, group in own.values()))
            slots = {
                parameter(name): parameter(f"{curve[j]}[{named.index(group)}]") for name, (j, group) in own.items()
            }
            asked.setdefault(len(named), []).append((number, named, quantities[number].substitute(slots)))
        mirrored = mirrored_parameters(self._fitter.pooled.projection, cost.anchor[:, self.order[0]])

        for size, entries in asked.items():
            numbers, focuses, expressions = zip(*entries, strict=True)
            (distinct_focuses, fits), (distinct, kinds) = _distinct(focuses), _distinct(expressions)
            focus, widths = np.array(distinct_focuses, int), np.full((len(distinct_focuses), len(distinct)), np.nan)
            widths[fits, kinds] = half_widths[list(numbers)]
            names = [curve[j] for j in cost.shared] + [f"{curve[j]}[{at}]" for at in range(size) for j in cost.own]
            objective = cost.focused(focus, is_exact=size == 0 or len(entries) * self.rows.size <= _REFITTED_ROWS)
            in_focus = cost.shared + cost.own * size
            intervals = profile_intervals(
                objective,
                objective(cost.points_of(focus), np.arange(len(focus))),
                cost.box_of(size),
                rises=np.full(len(focus), rise),
                half_widths=widths,
                quantities=quantities_of(distinct, names),
                keeps_sign=[at for at, j in enumerate(in_focus) if j in mirrored],
                offsets=[at for at, j in enumerate(in_focus) if j in self._fitter.pooled.form.offsets],
            )
            found.ends[0, list(numbers)] = intervals.ends[fits, kinds]
            for fit, point in intervals.lower_points.items():
                found.lower_points[0] = theta = solution.point.hi.copy()
                theta[np.append(self.places[cost.shared, 0], self.places[cost.own][:, focus[fit]].T)] = point
        return found


def _with_columns(batch: Batch, columns: Array) -> Batch:
    return batch._replace(x=Matrix.of_dense(columns))


def _distinct(items: Sequence[Item]) -> tuple[list[Item], list[int]]:
    """The distinct items, and the place of each item among them."""
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return list(places), [places[item] for item in items]


def _named_as_shared(texts: Sequence[str], table: Parameters) -> list[int]:
    """The positions of the parameters that --share names."""
    words = [word.strip() for text in texts for word in text.split(",") if word.strip()]
    if len(words) == 1 and words[0].lower() in ("all", "none") and words[0] not in table.names:
        return list(range(len(table.names))) if words[0].lower() == "all" else []
    try:
        return sorted(set(map(table.find, words)))
    except UsageError as error:
        raise UsageError(f"--share: {error}", f"share any of {listed(table.names)}, or all, or none") from None


def _rounding(joint: JointMinimum) -> float:
    """How long the residuals can be from the rounding of the parameters alone."""
    sizes = np.abs(joint.at.points) * column_lengths(joint.at.triangles)
    return float(_PARAMETER_ROUNDING * np.linalg.norm(sizes.sum(axis=0)))


def _inverted(matrices: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """For each R of (..., rows, columns): a factor F of the generalised inverse of RᵀR, R's own inverse, and its null
    vectors.

    `lengths` scale the columns for the test of rank, with 0 for one that takes no part. Unused columns of F are 0.
    """
    scales = np.where(lengths > 0, 1 / lengths, 0.0)
    left, singular, right = np.linalg.svd(matrices * scales[..., None, :], full_matrices=False)
    axes, is_real = right.mT * scales[..., None], (singular > _RANK_TOLERANCE)[..., None, :]
    factors = np.where(is_real, axes / singular[..., None, :], 0.0)
    return factors, factors @ left.mT, np.where(is_real, 0.0, axes)
