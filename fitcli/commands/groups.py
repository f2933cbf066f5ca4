"""fit --by: a model for each group, from one read."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.fit import FitSpec, Prepared, model_to_trust, prepare
from fitcli.commands.heading import Heading
from fitcli.core.inference.measures import Counts
from fitcli.core.numerics import least_squares
from fitcli.errors import DataError, UsageError, counted, quote
from fitcli.fitting.many_fits import least_squares_fits
from fitcli.fitting.methods import solve
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.report import Fit, report
from fitcli.fitting.setup import Design
from fitcli.fitting.solution import Failure
from fitcli.fitting.spec import Source
from fitcli.progress import Progress
from fitcli.threads import ordered_map

if TYPE_CHECKING:
    from fitcli.commands.scene import Scene
    from fitcli.fitting.model import Model

MOST_DRAWN_GROUPS = 12
_SLAB_NUMBERS = 1 << 17  # in the cross-products of the groups that are solved together


class Group(NamedTuple):
    name: str
    fit: Fit
    model: "Model | None" = None  # if it was wanted or the group is drawn, and can be trusted
    scene: "Scene | None" = None


class GroupsResult(NamedTuple):
    heading: Heading
    by: str
    groups: list[Group]
    notices: list[str]
    failure: Failure | None  # only where no group has a fit
    models: "Callable[[], dict[str, Model]]"  # if they were wanted, those that can be trusted


def fit_groups(source: Source, spec: FitSpec) -> GroupsResult:
    prepared = prepare(source, spec)
    dataset, setup, covariance = prepared.dataset, prepared.setup, prepared.covariance
    if dataset.recipe.is_wide:
        raise UsageError(f"--by can't apply to {len(dataset.encodings[0].names):,} terms")
    assert dataset.groups is not None
    names = dataset.groups.names
    is_drawn = bool(prepared.plots) and len(names) <= MOST_DRAWN_GROUPS
    needs_more = is_drawn or spec.inference.tests_terms or (covariance and covariance.needs_rows)
    is_all_at_once = prepared.method.name == "normal" and not needs_more
    if is_all_at_once:
        parts = ordered_map(lambda slab: _all_at_once(prepared, spec, slab), _slabs(prepared))
        groups = list(map(Group, names, (fit for part in parts for fit in part)))
    else:
        groups = list(_one_by_one(prepared, spec, is_drawn, source.progress))
    for code in np.flatnonzero(dataset.tally.dropped_by_group).tolist():
        fit = groups[code].fit._replace(rows_dropped=int(dataset.tally.dropped_by_group[code]))
        groups[code] = groups[code]._replace(fit=fit)
    groups = [groups[code] for code in dataset.groups.order()]
    groups = [
        group._replace(fit=_marked_if_degenerate(group.fit, prepared)) if group.fit.notices else group
        for group in groups
    ]
    notices, failure = list(dataset.notices), None
    if flawed := [group for group in groups if group.fit.status != "converged"]:
        name, fit = flawed[0].name, flawed[0].fit
        reason = fit.failure.message if fit.failure else fit.notices[0]
        notices.append(
            f"{len(flawed):,} of {counted(len(names), 'group')} did not give a full fit; in {quote(name)}, {reason}"
        )
    if noted := [group for group in groups if group.fit.status == "converged" and _own_notices(group.fit)]:
        name, first = quote(noted[0].name), _own_notices(noted[0].fit)[0]
        notices.append(f"{len(noted):,} of {counted(len(names), 'group')} came with a notice; in {name}, {first}")
    if all(group.fit.failure or group.fit.table is None for group in groups):
        hints = (group.fit.failure.hint for group in groups if group.fit.failure)
        failure = Failure("no group has a fit to trust", next(hints, "check the column given to --by"))
    any_problem = setup.on(next(_designs(prepared, slice(0, 1)))._replace(rows=dataset.rows(dataset.encodings[0])))
    heading = Heading.of(any_problem, covariance, spec.inference.level)
    models = partial(_models_by_refit, prepared, spec, source.progress) if is_all_at_once else partial(_models, groups)
    return GroupsResult(heading, dataset.groups.column, groups, notices, failure, models)


def _models(groups: list[Group]) -> "dict[str, Model]":
    return {group.name: group.model for group in groups if group.model}


def _models_by_refit(prepared: Prepared, spec: FitSpec, progress: Progress) -> "dict[str, Model]":
    """Solving all the groups at once is quick because it builds no model, so that waits until one is asked for."""
    assert prepared.dataset.groups is not None
    groups = list(_one_by_one(prepared, spec, is_drawn=False, progress=progress))
    return _models([groups[code] for code in prepared.dataset.groups.order()])


def _own_notices(fit: Fit) -> list[str]:
    """Without those of descent, which every group has."""
    return [] if fit.method == "gd" else fit.notices


def _marked_if_degenerate(fit: Fit, prepared: Prepared) -> Fit:
    if fit.status != "converged" or fit.table is None or not np.isnan(fit.table[:, 0]).any():
        return fit
    features = prepared.dataset.encodings[0].features
    if any(feature.levels and np.isnan(estimate) for feature, estimate in zip(features, fit.table[:, 0], strict=False)):
        fit.notices.insert(0, "a level has no estimate; if the baseline is absent, that level takes its place")
    return fit._replace(status="degenerate")


def _slabs(prepared: Prepared) -> list[slice]:
    count = len(prepared.dataset.counts.rows)
    size = max(_SLAB_NUMBERS // len(prepared.dataset.encodings[0].names) ** 2, 1)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def _stack(prepared: Prepared, slab: slice) -> Design:
    """With a leading axis of groups, and no rows."""
    dataset, encoding = prepared.dataset, prepared.dataset.encodings[0]
    gram, basis = dataset.gram(encoding, slab), encoding.basis(dataset.origins[slab])
    least = least_squares.solve(gram, basis, prepared.setup.penalty.on_gram(gram, basis).ridge) if gram else None
    counts = Counts(*(field[slab] for field in dataset.counts))
    return Design(dataset, encoding, basis, counts, gram, rows=None, least_squares=least)


def _designs(prepared: Prepared, slab: slice) -> Iterator[Design]:
    stack = _stack(prepared, slab)
    for at in range(slab.stop - slab.start):
        yield stack._replace(
            basis=stack.basis.of_groups(at),
            counts=Counts(*(field[at] for field in stack.counts)),
            gram=stack.gram and stack.gram.of_groups(at),
            least_squares=stack.least_squares and stack.least_squares.of_group(at),
            group=slab.start + at,
        )


def _without_fit(prepared: Prepared, rows: int, reason: str) -> Fit:
    assert prepared.method.name is not None
    return Fit(prepared.method.name, "degenerate", rows, cost=np.nan, table=None, metrics={}, notices=[reason])


def _all_at_once(prepared: Prepared, spec: FitSpec, slab: slice) -> list[Fit]:
    fits = least_squares_fits(prepared.setup, _stack(prepared, slab), prepared.covariance, spec.inference)
    return [fit if fit.rows else _without_fit(prepared, 0, "the group has no usable rows") for fit in fits]


def _one_by_one(prepared: Prepared, spec: FitSpec, is_drawn: bool, progress: Progress) -> Iterator[Group]:
    dataset, setup = prepared.dataset, prepared.setup
    assert dataset.groups is not None
    designs = (design for slab in _slabs(prepared) for design in _designs(prepared, slab))
    near = None
    for name, design, rows in zip(dataset.groups.names, designs, dataset.group_rows(dataset.encodings[0]), strict=True):
        progress("fitting groups", design.group, len(dataset.groups.names))
        count = int(design.counts.rows)
        flaw = (rows and setup.family.flaw(rows)) if count else "no usable rows"
        if flaw:
            yield Group(name, _without_fit(prepared, count, f"the group has {flaw}"))
            continue
        try:
            group, near = _fit_group(name, setup.on(design._replace(rows=rows), near), prepared, spec, is_drawn)
        except DataError as error:  # such as too few rows for a curve
            group = Group(name, _without_fit(prepared, count, str(error)))
        yield group


def _fit_group(
    name: str, problem: Problem, prepared: Prepared, spec: FitSpec, is_drawn: bool
) -> tuple[Group, Array | None]:
    """And a start for the next group. Only a curve's search gains from one, as each group has its own origin."""
    solution = solve(problem, prepared.method)
    group = Group(name, report(problem, solution, prepared.covariance, spec.inference))
    if spec.wants_model or is_drawn:
        model = model_to_trust(problem, solution, group.fit)
        group = group._replace(model=None if isinstance(model, Failure) else model)
    if is_drawn:
        from fitcli.commands.scene import Scene

        group = group._replace(scene=Scene.of(problem))
    return group, solution.point.hi if solution.status == "converged" and not problem.has_terms else None
