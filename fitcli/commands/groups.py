"""fit --by: a model for each group, from one read."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fitcli.commands.fit import FitRequest, Heading
from fitcli.core.inference.coefficients import Counts, linear_metrics
from fitcli.core.numerics import least_squares
from fitcli.core.numerics.matrix import Rows
from fitcli.dataset.pages import padded_sum
from fitcli.dataset.read import Dataset, Needs, read_dataset
from fitcli.errors import UsageError, counted, quote
from fitcli.fitting.methods import direct_method, solve
from fitcli.fitting.problem import Failure, Problem
from fitcli.fitting.report import Fit, coefficients, redundancy_notices, report, uncertainty
from fitcli.fitting.spec import Input
from fitcli.progress import Progress
from fitcli.threads import ordered_map

_SLAB_NUMBERS = 1 << 17


class GroupsResult(NamedTuple):
    heading: Heading
    by: str
    groups: list[tuple[str, Fit]]
    notices: list[str]
    failure: Failure | None  # only where no group has a fit


def fit_groups(source: Input, request: FitRequest, by: str) -> GroupsResult:
    model, method = request.model, request.method
    is_direct = model.family == "linear" and method.name in (None, "normal") and not request.inference.robust
    keeps_rows = request.inference.robust or method.batch_size is not None
    dataset = read_dataset(source.open(), [model], Needs(rows=keeps_rows, by=by))
    if dataset.recipe.is_wide:
        raise UsageError(f"--by can't apply to {len(dataset.encodings[0].names):,} terms")
    assert dataset.groups is not None
    count = len(dataset.groups.names)
    size = max(_SLAB_NUMBERS // len(dataset.encodings[0].names) ** 2, 1)
    slabs = [slice(start, min(start + size, count)) for start in range(0, count, size)]
    if is_direct:
        fits = [fit for part in ordered_map(lambda slab: _direct(dataset, request, slab), slabs) for fit in part]
    else:
        fits = list(_one_by_one(dataset, request, slabs, source.progress))
    dropped = padded_sum(np.zeros(count, int), dataset.tally.dropped_by_group).tolist()
    levels = [position for position, feature in enumerate(dataset.encodings[0].features) if feature.levels]
    groups = []
    for code in dataset.groups.order():
        fit = fits[code]._replace(rows_dropped=dropped[code]) if dropped[code] else fits[code]
        if fit.notices and fit.status == "converged" and fit.table is not None and np.isnan(fit.table[:, 0]).any():
            fit = fit._replace(status="degenerate")
            if levels and fit.table is not None and np.isnan(fit.table[levels, 0]).any():
                fit.notices.insert(0, "a level has no estimate; if the baseline is absent, that level takes its place")
        groups.append((dataset.groups.names[code], fit))
    notices = list(dataset.notices)
    if flawed := [(name, fit) for name, fit in groups if fit.status != "converged"]:
        name, fit = flawed[0]
        reason = fit.failure.message if fit.failure else fit.notices[0]
        notices.append(
            f"{len(flawed):,} of {counted(count, 'group')} did not give a full fit; in {quote(name)}, {reason}"
        )
    failure = None
    if all(fit.failure or fit.table is None for _, fit in groups):
        hints = (fit.failure.hint for _, fit in groups if fit.failure)
        failure = Failure("no group has a fit to trust", next(hints, "check the column given to --by"))
    return GroupsResult(Heading.of(dataset, request), dataset.groups.column, groups, notices, failure)


def _without_fit(request: FitRequest, rows: int, reason: str) -> Fit:
    method = request.method.name or direct_method(request.model.family)
    return Fit(method, "degenerate", rows, 0, np.nan, 0, None, None, {}, [reason])


def _direct(dataset: Dataset, request: FitRequest, slab: slice) -> list[Fit]:
    """The normal equation and its inference for many groups in each numpy call."""
    encoding, l2, inference = dataset.encodings[0], request.model.l2, request.inference
    summary, basis = dataset.summary(encoding, slab), encoding.basis(dataset.origins[slab])
    assert summary is not None
    counts = Counts(*(field[slab] for field in dataset.counts))
    least = least_squares.solve(summary, basis, l2)
    rank = np.count_nonzero(~least.dropped, axis=1)
    squares = summary.squares(least.point) if l2 else least.squares
    spread = None if l2 else uncertainty(least.root, squares.hi, counts, rank, inference)
    tables = coefficients(least.theta.hi, least.dropped, basis, spread, inference.level)
    null_squares = summary.null_squares(basis.has_intercept)
    metrics = linear_metrics(
        squares, null_squares, counts, rank + np.inf if l2 else rank, basis.has_intercept, inference.known_errors
    )
    costs = (least.squares.hi / (2 * counts.weight)).tolist()
    fits = [
        Fit("normal", "converged", int(rows), 0, cost, 0, None, table, dict(zip(metrics, values, strict=True)), [])
        for rows, cost, table, values in zip(
            counts.rows.tolist(), costs, tables, np.array(list(metrics.values())).T.tolist(), strict=True
        )
    ]
    for group in np.flatnonzero(least.dropped.any(axis=1)).tolist():
        if rows := fits[group].rows:
            notices = redundancy_notices(encoding.names, least.of_group(group), summary.of_groups(group), basis, rows)
            fits[group].notices.extend(notices)
        else:
            fits[group] = _without_fit(request, 0, "the group has no usable rows")
    return fits


def _has_one_class(rows: Rows) -> bool:
    return int(rows.sums(lambda batch: (batch.y.sum(),))[0]) in (0, rows.size)


def _one_by_one(dataset: Dataset, request: FitRequest, slabs: list[slice], progress: Progress) -> Iterator[Fit]:
    encoding, model = dataset.encodings[0], request.model
    each_rows = dataset.group_rows(encoding)
    for slab in slabs:
        summary, basis = dataset.summary(encoding, slab), encoding.basis(dataset.origins[slab])
        assert summary is not None
        least = least_squares.solve(summary, basis, model.l2)
        for group, rows in zip(range(slab.stop - slab.start), each_rows, strict=False):
            counts = Counts(*(field[slab.start + group] for field in dataset.counts))
            progress("fitting groups", slab.start + group, slabs[-1].stop)
            if not counts.rows:
                yield _without_fit(request, 0, "the group has no usable rows")
            elif dataset.classes and rows and _has_one_class(rows):
                yield _without_fit(request, rows.size, "the group has only one class")
            else:
                problem = Problem(
                    encoding.names,
                    basis.of_groups(group),
                    summary.of_groups(group),
                    rows,
                    counts,
                    model.family,
                    model.loss,
                    model.l2,
                )
                problem.least_squares = least.of_group(group)
                yield report(problem, solve(problem, request.method), request.inference, 0)[0]
