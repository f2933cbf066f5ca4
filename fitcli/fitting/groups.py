"""A fit for each group, from one read. Least squares solves many groups in each numpy call."""

import itertools
import re
from collections.abc import Callable
from functools import partial

import numpy as np

from fitcli.core.families.family import Fitted
from fitcli.core.inference.covariance import Covariance
from fitcli.core.inference.measures import Counts, least_squares_measures
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.accuracy import TRUSTED_DIGITS
from fitcli.core.numerics.matrix import Matrix, Rows
from fitcli.core.penalty import column_spreads
from fitcli.dataset.dataset import Dataset
from fitcli.dataset.design import Design
from fitcli.errors import DataError, UsageError, counted, quote
from fitcli.fitting.advice import uneven_scales
from fitcli.fitting.methods import solve, summarise_with_intervals
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.redundancy import absent_levels, baseline_stand_ins, redundancy_notices, without_stand_ins
from fitcli.fitting.solution import SCALING_NOTICE, Failure, Solution, precision_failure
from fitcli.fitting.summary import Fit, GroupSolutions, summarise_groups
from fitcli.options.spec import Method, Spec
from fitcli.progress import Progress
from fitcli.threads import ordered_map

_SLAB_NUMBERS = 1 << 17  # in the cross-products of the groups that are solved together
_WORD = r"(?<![\w.])[^\W\d]\w+"


def fit_groups(
    spec: Spec, dataset: Dataset, method: Method, covariance: Covariance | None, progress: Progress
) -> list[Fit]:
    """The fit of each group, in the order of the groups' names."""
    if dataset.recipe.is_wide:
        raise UsageError(f"--by can't apply to {len(dataset.encodings[0].names):,} terms")
    assert dataset.groups is not None
    if _needs_only_cross_products(spec, dataset, method, covariance):
        model = any_group_model(spec, dataset)
        slabs = ordered_map(lambda slab: _all_at_once(model, _stack(spec, dataset, slab), covariance), _slabs(dataset))
        fits = [fit for slab in slabs for fit in slab]
    else:
        fits = _one_by_one(spec, dataset, method, covariance, progress)
    for code in np.flatnonzero(dataset.tally.dropped_by_group).tolist():
        fits[code] = fits[code]._replace(rows_dropped=int(dataset.tally.dropped_by_group[code]))
    in_order = (fits[code] for code in dataset.groups.order())
    return [_marked_if_degenerate(fit) if fit.notices else fit for fit in in_order]


def _needs_only_cross_products(spec: Spec, dataset: Dataset, method: Method, covariance: Covariance | None) -> bool:
    """Whether all that is asked follows from the least-squares fit of a stack, so that no group needs its own model."""
    has_profiles = spec.ci == "profile" and spec.derive  # a coefficient's own is Wald's interval
    is_refitted = has_profiles or spec.holds or dataset.encodings[0].formula.fitted_weights
    needs_rows = "effects" in dataset.roles or (covariance and covariance.needs_rows)
    return method.name == "normal" and not (is_refitted or needs_rows or spec.anova or spec.tests)


def any_group_model(spec: Spec, dataset: Dataset) -> Model:
    """For what the groups' models share, such as the names of their parameters."""
    design = _one_of(_stack(spec, dataset, slice(0, 1)), 0)
    return model_class(spec, design.formula)(spec, design._replace(rows=dataset.rows(design.encoding)))


def groups_notices(fits: list[Fit], names: list[str]) -> list[str]:
    """For each kind of failure and of notice, how many groups had it, and the first of them.

    Two texts are of one kind if they differ only in numbers and in the `names` of the parameters.
    """
    words_of_names = {word for name in names for word in re.findall(_WORD, name)}
    kinds: dict[tuple[str, frozenset[str]], list[tuple[str, str]]] = {}
    for fit in fits:
        texts = [fit.failure.message] if fit.failure else [text for text in fit.notices if text != SCALING_NOTICE]
        for place, text in enumerate(texts):
            fate = "did not give a full fit" if fit.status != "converged" and not place else "came with a notice"
            words = frozenset(re.findall(_WORD, text)) - words_of_names
            kinds.setdefault((fate, words), []).append((fit.group or "", text))
    notices = []
    for (fate, _), cases in sorted(kinds.items(), key=lambda kind: kind[0][0] == "came with a notice"):
        (first, text), count = cases[0], len({group for group, _ in cases})
        notices.append(f"{count:,} of {counted(len(fits), 'group')} {fate}; in {quote(first)}, {text}")
    return notices


def groups_failure(fits: list[Fit]) -> Failure | None:
    if not all(fit.failure or fit.table is None for fit in fits):
        return None
    hints = (fit.failure.hint for fit in fits if fit.failure)
    return Failure("no group has a fit to trust", next(hints, "check the column given to --by"))


def _marked_if_degenerate(fit: Fit) -> Fit:
    """The fit, with the status "degenerate" if some term has no estimate in this group."""
    if fit.status != "converged" or fit.table is None or not np.isnan(fit.table[:, 0]).any():
        return fit
    return fit._replace(status="degenerate")


def _slabs(dataset: Dataset) -> list[slice]:
    """Slices of the groups, so few in each that their cross-products fit in the cache together."""
    count = len(dataset.counts.rows)
    size = max(_SLAB_NUMBERS // len(dataset.encodings[0].names) ** 2, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _stack(spec: Spec, dataset: Dataset, slab: slice) -> Design:
    """A design with a leading axis of groups, and no rows."""
    encoding = dataset.encodings[0]
    gram, basis = dataset.gram(encoding, slab), encoding.basis(dataset.origins[slab])
    stand_ins = baseline_stand_ins(encoding, gram) if gram and not spec.holds else None
    if gram and stand_ins is not None:
        gram = gram.without(stand_ins)
    least = least_squares.solve(gram, basis, spec.penalty.on_gram(gram, basis).ridge) if gram else None
    counts = Counts(*(field[slab] for field in dataset.counts))
    return Design(
        dataset, encoding, basis, counts, gram, rows=None, least_squares=least, group=slab.start, stand_ins=stand_ins
    )


def _one_of(stack: Design, at: int) -> Design:
    """The design of one group of a stack."""
    return stack._replace(
        basis=stack.basis.of_groups(at),
        counts=Counts(*(field[at] for field in stack.counts)),
        gram=stack.gram and stack.gram.of_groups(at),
        least_squares=stack.least_squares and stack.least_squares.of_group(at),
        group=stack.group + at,
        stand_ins=None if stack.stand_ins is None else stack.stand_ins[at],
    )


def _without_fit(method: str, rows: int, reason: str) -> Fit:
    return Fit(method, "degenerate", rows, cost=np.nan, table=None, metrics={}, notices=[reason])


def _fit_alone(
    spec: Spec, design: Design, method: Method, covariance: Covariance | None, solve_it: Callable[[Model], Solution]
) -> Fit:
    """One group by its own model. A fault in its rows makes it degenerate, and does not stop the other groups."""
    if design.rows and design.stand_ins is not None:
        design = design._replace(rows=without_stand_ins(design.rows, design.stand_ins))
    assert design.dataset.groups is not None and method.name is not None
    count = int(design.counts.rows)
    if flaw := (design.rows and spec.family.flaw(design.rows)) if count else "no usable rows":
        fit = _without_fit(method.name, count, f"the group has {flaw}")
    else:
        try:
            model = build_model(spec, design)
            fit = summarise_with_intervals(model, solve_it(model), covariance, method)[1]
        except DataError as error:  # such as too few rows for a curve
            fit = _without_fit(method.name, count, str(error))
    return fit._replace(group=design.dataset.groups.names[design.group], code=design.group, history=None)


def _one_by_one(
    spec: Spec, dataset: Dataset, method: Method, covariance: Covariance | None, progress: Progress
) -> list[Fit]:
    """The fit of each group by its own model. A curve first fits those that it can in batches."""
    fits: dict[int, Fit] = {}
    count, searched = len(dataset.counts.rows), itertools.count()
    solve_it: Callable[[Model], Solution] = partial(solve, method=method)
    if spec.curve:
        from fitcli.fitting.many_curves.group_fits import CurveGroups
        from fitcli.fitting.models.curve_model import CurveModel

        def alone(code: int, rows: Rows, ci: str, solver: Callable[[Model], Solution]) -> Fit:
            progress("fitting groups", min(next(searched), count), count)
            design = _one_of(_stack(spec, dataset, slice(code, code + 1)), 0)._replace(rows=rows)
            return _fit_alone(spec._replace(ci=ci), design, method, covariance, solver)

        model = any_group_model(spec, dataset)
        assert isinstance(model, CurveModel)
        curves = CurveGroups(model, method, covariance, alone)
        fits, solve_it = {fit.code: fit for fit in curves.batched_fits()}, curves.solve_on_branch
    if len(fits) < count:
        stacks = (_stack(spec, dataset, slab) for slab in _slabs(dataset))
        places = ((stack, at) for stack in stacks for at in range(len(stack.counts.rows)))
        for code, (place, rows) in enumerate(zip(places, dataset.group_rows(dataset.encodings[0]), strict=True)):
            if code not in fits:
                progress("fitting groups", len(fits), count)
                fits[code] = _fit_alone(spec, _one_of(*place)._replace(rows=rows), method, covariance, solve_it)
    return [fits[code] for code in range(count)]


def _all_at_once(model: Model, stack: Design, covariance: Covariance | None) -> list[Fit]:
    """The fit of each group of a stack, where the cross-products hold all that is needed. `model` is any group's."""
    gram, least, counts, has_intercept = stack.gram, stack.least_squares, stack.counts, stack.basis.has_intercept
    assert gram is not None and least is not None
    fitted = Fitted(
        point=least.point.hi,
        loss=model.loss,
        predictor=model.predictor,
        counts=counts,
        kept_rows=None,
        rank=np.count_nonzero(~least.dropped, axis=1) if covariance else np.array(np.nan),
        has_intercept=has_intercept,
        has_known_errors="sigma" in model.spec.roles,
        basis=stack.basis,
        cov_factor=least.cov_factor,
        total_cost=least.squares.hi / 2,
        unit_errors=least.unit_errors,
    )
    measures = least_squares_measures(
        squares=least.residual_squares,
        null_squares=gram.null_squares(has_intercept),
        counts=counts,
        rank=fitted.rank,
        has_intercept=has_intercept,
        has_known_errors=fitted.has_known_errors,
    )
    solutions = GroupSolutions(
        method="normal",
        codes=stack.group + np.arange(len(counts.rows)),
        fitted=fitted,
        estimates=np.where(least.dropped, np.nan, least.theta.hi),
        without_error=least.dropped,
        measures=measures,
        digits=np.minimum(least.digits, least.double_digits if covariance else least.prediction_digits),
        predict=Matrix.times_each,
    )
    fits = summarise_groups(model, solutions, covariance)
    if model.penalty and not model.penalty.standardize:
        spreads = column_spreads(gram, stack.basis, about_mean=has_intercept) * stack.basis.penalised
        for fit, own in zip(fits, spreads, strict=True):
            fit.notices[:0] = uneven_scales(stack.encoding.names, own)
    is_flawed = ~(least.digits >= TRUSTED_DIGITS) | least.dropped.any(axis=1) | (counts.rows == 0)
    for at in np.flatnonzero(is_flawed).tolist():
        fits[at] = _with_flaws(fits[at], _one_of(stack, at))
    return fits


def _with_flaws(fit: Fit, design: Design) -> Fit:
    """One fit of a stack that has no rows, too few digits or a redundant term."""
    least = design.least_squares
    assert least is not None
    if not fit.rows:
        return _without_fit("normal", 0, "the group has no usable rows")._replace(group=fit.group, code=fit.code)
    if failure := precision_failure(float(least.digits), "this fit"):
        empty = Fit("normal", "imprecise", fit.rows, cost=np.nan, table=None, metrics={}, notices=[], failure=failure)
        return empty._replace(group=fit.group, code=fit.code)
    return fit._replace(notices=redundancy_notices(design, least) + fit.notices, absent_levels=absent_levels(design))
