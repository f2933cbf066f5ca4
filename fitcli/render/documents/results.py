"""Each result as JSON and as CSV."""

import math
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.coefficients import COEFFICIENT_FIELDS, derived_quantities
from fitcli.data.cells.dates import value_text
from fitcli.fitting.parameters import theta_symbols
from fitcli.render.documents.formats import (
    csv_cell,
    csv_rows,
    json_document,
    json_items,
    json_stream,
    json_tail,
    number_lines,
)
from fitcli.render.text import inert

if TYPE_CHECKING:
    from fitcli.commands.compare import CompareResult
    from fitcli.commands.cost import CostResult
    from fitcli.commands.fit import FitResult
    from fitcli.commands.ranking import Candidate
    from fitcli.commands.sweep import SweepResult
    from fitcli.core.solvers.driver import History
    from fitcli.fitting.solution import Failure
    from fitcli.fitting.summary import Fit, Heading, RowCount
    from fitcli.predict.inverse import InverseResult

_GROUPS_AT_ONCE, _POINTS_AT_ONCE = 1_000, 50_000  # that are turned into text
_CANDIDATE_FIELDS = ("label", "status", "cost", "cv_cost", "aic", "iterations", "seconds")


def notices_key(notices: list[str], failure: "Failure | None" = None) -> dict[str, list[str]]:
    return {"notices": list(map(inert, [*notices, "; ".join(failure)] if failure else notices))}


def _count_keys(count: "RowCount") -> dict[str, int]:
    return {"rows": count.used, "rows_dropped": count.dropped, "rows_filtered": count.filtered}


def _descent_keys(run: "History | None") -> dict[str, Any]:
    """The keys that a run needs if its count of steps is an estimate, or if its α changed on the way."""
    if run is None or run.alphas is None:
        return {}
    keys: dict[str, Any] = {} if run.is_count_exact else {"iterations_estimated": True}
    return keys if run.alphas[-1] == run.alphas[0] else keys | {"final_alpha": float(run.alphas[-1])}


class _FitLayout:
    """The keys and labels of a fit, worked out once for all the groups that share them."""

    def __init__(self, heading: "Heading") -> None:
        classes, self._ratio = heading.parameter_classes, None if heading.curve else heading.family.ratio
        labels = {**({"class": classes} if classes else {}), "term": heading.parameter_terms}
        self.labels = list(zip(*labels.values(), strict=True))  # of each coefficient
        self.fields = (*labels, *COEFFICIENT_FIELDS, *([self._ratio] if self._ratio else []))
        self._derived_names = heading.derived
        self.derived_labels = [(*[""] * (len(labels) - 1), name) for name in heading.derived]
        self._model_keys = {"family": heading.family.name, "loss": heading.loss.name}
        self._target_keys: dict[str, Any] = {"target": heading.target}
        if heading.curve:
            self._target_keys["curve"] = heading.curve.text
        if heading.effects:
            self._target_keys["effects"] = heading.effects
        if classes:
            self._target_keys["classes"] = heading.classes
        elif heading.classes:
            self._target_keys |= {"positive": heading.classes[1], "negative": heading.classes[0]}

    def numbers(self, table: Array) -> Array:
        return np.concatenate([table, np.exp(table[..., :1])], axis=-1) if self._ratio else table

    def derived_numbers(self, derived: Array) -> Array:
        """Pads derived quantities to the width of the coefficients, under which CSV puts them."""
        return np.pad(derived, [(0, 0), (0, bool(self._ratio))], constant_values=np.nan)

    def derived_rows(self, fit: "Fit") -> list[tuple[Any, ...]]:
        numbers = [] if fit.derived is None else self.derived_numbers(fit.derived).tolist()
        return [(*labels, *row) for labels, row in zip(self.derived_labels, numbers, strict=False)]

    def rows(self, fit: "Fit") -> list[tuple[Any, ...]]:
        numbers = [] if fit.table is None else self.numbers(fit.table).tolist()
        return [(*labels, *row) for labels, row in zip(self.labels, numbers, strict=False)]

    def keys(self, fit: "Fit", counts: dict[str, int]) -> dict[str, Any]:
        keys = {
            **self._model_keys,
            "method": fit.method,
            "status": fit.status,
            **self._target_keys,
            **counts,
            "cost": fit.cost,
            "iterations": fit.iterations,
            "alpha": fit.alpha,
            "coefficients": [dict(zip(self.fields, row, strict=False)) for row in self.rows(fit)],
            "metrics": fit.metrics,
        }
        keys |= _descent_keys(fit.history)
        if fit.confusion is not None:
            keys["confusion"] = fit.confusion.tolist()
        if fit.anova is not None:
            keys["anova"] = [test._asdict() for test in fit.anova]
        if self._derived_names:
            keys["derived"] = [each._asdict() for each in derived_quantities(self._derived_names, fit.derived)]
        if fit.tests is not None:
            keys["tests"] = [test._asdict() for test in fit.tests]
        return keys | notices_key(fit.notices, fit.failure)


def fit_json(result: "FitResult") -> Iterator[bytes]:
    return json_document(_FitLayout(result.heading).keys(result.fits[0], _count_keys(result.heading.rows)))


def fit_csv(result: "FitResult", verbatim: bool) -> Iterator[bytes]:
    layout = _FitLayout(result.heading)
    return csv_rows([layout.fields, *layout.rows(result.fits[0]), *layout.derived_rows(result.fits[0])], verbatim)


def groups_json(result: "FitResult") -> Iterator[bytes]:
    layout = _FitLayout(result.heading)
    groups = (
        {"group": fit.group, **layout.keys(fit, {"rows": fit.rows, "rows_dropped": fit.rows_dropped})}
        for fit in result.fits
    )
    yield from json_stream({"by": result.by}, "groups", json_items(groups))
    yield json_tail({"rows_filtered": result.heading.rows.filtered, **notices_key(result.notices)})


def groups_csv(result: "FitResult", verbatim: bool) -> Iterator[bytes]:
    """A row for each term of each group; a group without a fit has one row, for its status."""
    layout = _FitLayout(result.heading)
    yield from csv_rows([("group", *layout.fields, "status", "rows")], verbatim)
    terms = [b",".join(csv_cell(label, verbatim) for label in labels) for labels in layout.labels]
    quantities = [b",".join(csv_cell(label, verbatim) for label in labels) for labels in layout.derived_labels]
    for start in range(0, len(result.fits), _GROUPS_AT_ONCE):
        fits = result.fits[start : start + _GROUPS_AT_ONCE]
        tables = [fit.table for fit in fits if fit.table is not None]
        numbers = iter(number_lines(layout.numbers(np.concatenate(tables))) if tables else ())
        lines = []
        for fit in fits:
            group, end = csv_cell(fit.group, verbatim), b"%b,%d\n" % (fit.status.encode(), fit.rows)
            if fit.table is None:
                lines.append(group + b"," * (len(layout.fields) + 1) + end)
            else:
                lines += [b",".join((group, term, next(numbers), end)) for term in terms]
            if fit.derived is not None:
                derived = zip(quantities, number_lines(layout.derived_numbers(fit.derived)), strict=True)
                lines += [b",".join((group, *row, end)) for row in derived]
        yield b"".join(lines)


def cost_json(result: "CostResult") -> Iterator[bytes]:
    results = [
        {
            "theta": g.theta.tolist(),
            "cost": g.cost,
            "mse": g.mse,
            "gradient": g.gradient.tolist(),
            "above_minimum": g.excess,
            "metrics": g.metrics,
        }
        for g in result.guesses
    ]
    counts = _count_keys(result.heading.rows)
    return json_document(
        {"terms": result.heading.parameters.names, **counts, "results": results, **notices_key(result.notices)}
    )


def cost_csv(result: "CostResult") -> Iterator[bytes]:
    names = result.heading.parameters.symbols
    header = [*names, "cost", "mse", "above_minimum", *(name.replace("theta", "gradient") for name in names)]
    rows = ([*g.theta.tolist(), g.cost, g.mse, g.excess, *g.gradient.tolist()] for g in result.guesses)
    return csv_rows([header, *rows], True)


def sweep_json(result: "SweepResult") -> Iterator[bytes]:
    surface = result.surface
    at, cost = surface.grid_minimum
    places = product(*(grid.tolist() for grid in surface.grids))
    points = ({"at": place, "cost": cost} for place, cost in zip(places, surface.costs.ravel().tolist(), strict=True))
    yield from json_stream({"params": surface.parameters, "terms": surface.terms}, "points", json_items(points))
    held = {each.parameter: each.value for each in result.held}
    counts = _count_keys(result.heading.rows)
    keys: dict[str, Any] = {"minimum": {"at": at, "cost": cost}, "held": held}
    if run := result.history:
        steps = zip(surface.place(run.thetas).tolist(), run.costs.tolist(), run.numbers.tolist(), strict=True)
        keys["path"] = [dict(zip(("at", "cost", "step"), step, strict=True)) for step in steps]
    yield json_tail({**keys, **_descent_keys(run), **counts, **notices_key(result.notices, result.failure)})


def sweep_csv(result: "SweepResult") -> Iterator[bytes]:
    surface = result.surface
    yield ",".join([*surface.parameters, "cost\n"]).encode()
    places = np.meshgrid(*surface.grids, indexing="ij")
    table = np.column_stack([values.ravel() for values in (*places, surface.costs)])
    for start in range(0, len(table), _POINTS_AT_ONCE):
        yield b"\n".join(number_lines(table[start : start + _POINTS_AT_ONCE])) + b"\n"


def _candidate_coefficients(candidate: "Candidate", heading: "Heading") -> list[dict[str, Any]]:
    if candidate.theta is None:
        return []
    rows = [{"term": t, "estimate": value} for t, value in zip(candidate.terms, candidate.theta.tolist(), strict=True)]
    if not heading.parameter_classes or not heading.classes:
        return rows
    classes = np.repeat(heading.classes[1:], len(rows) // len(heading.classes[1:])).tolist()
    return [
        {"class": name, **row, "term": row["term"].removeprefix(f"{name}:")}
        for name, row in zip(classes, rows, strict=True)
    ]


def _keys_of_estimates(candidate: "Candidate") -> dict[str, Any]:
    """What --estimates adds."""
    if candidate.heading is None or candidate.fit is None:
        return {}
    keys = _FitLayout(candidate.heading).keys(candidate.fit, {"rows": candidate.rows})
    return {"effects": candidate.heading.effects} | {key: keys[key] for key in ("rows", "coefficients", "metrics")}


def _estimates_csv(result: "CompareResult", verbatim: bool) -> Iterator[bytes]:
    """A row for each term of each candidate, with the candidate's own figures repeated beside it."""
    fits = [(each, each.heading, each.fit) for each in result.candidates if each.heading and each.fit]
    fields = _FitLayout(fits[0][1]).fields
    measures = list(dict.fromkeys(name for _, _, fit in fits for name in fit.metrics))
    scores = ["cost", *{result.criterion} - {"cost", *measures}]
    rows: list[tuple[Any, ...]] = [("label", *fields, "status", "rows", "effects", *scores, *measures, "best")]
    for at, (candidate, heading, fit) in enumerate(fits):
        foot = [candidate.status, candidate.rows, " + ".join(heading.effects)]
        foot += [*(getattr(candidate, score) for score in scores), *map(fit.metrics.get, measures)]
        for row in _FitLayout(heading).rows(fit) or [(None,) * len(fields)]:
            rows.append((candidate.label, *row, *foot, int(at == result.best)))
    return csv_rows(rows, verbatim)


def compare_json(result: "CompareResult") -> Iterator[bytes]:
    candidates = [
        {field: getattr(each, field) for field in _CANDIDATE_FIELDS}
        | {"aicc": each.aicc, "settings": each.settings, "coefficients": _candidate_coefficients(each, result.heading)}
        | _keys_of_estimates(each)
        | _descent_keys(each.history)
        for each in result.candidates
    ]
    counts = _count_keys(result.heading.rows)
    verdict = {"best": result.best, "criterion": result.criterion}
    return json_document({"candidates": candidates, **verdict, **counts, **notices_key(result.notices)})


def compare_csv(result: "CompareResult", verbatim: bool) -> Iterator[bytes]:
    if result.candidates[0].fit:
        return _estimates_csv(result, verbatim)
    last = ("aicc",) if result.heading.curve else ()
    rows = (
        [*(getattr(each, field) for field in _CANDIDATE_FIELDS), int(at == result.best), *[each.aicc] * len(last)]
        for at, each in enumerate(result.candidates)
    )
    return csv_rows([(*_CANDIDATE_FIELDS, "best", *last), *rows], verbatim)


def write_trace(file: BinaryIO, has_intercept: bool, numbers: Array, costs: Array, thetas: Array) -> None:
    """Some steps of descent as CSV, with the header before step 0."""
    if numbers[0] == 0:
        file.writelines(csv_rows([["iteration", "cost", *theta_symbols(thetas.shape[1], has_intercept)]], True))
    lines = map(b"%d,%b\n".__mod__, zip(numbers.tolist(), number_lines(np.column_stack([costs, thetas])), strict=True))
    file.write(b"".join(lines))


def _solution_rows(result: "InverseResult", names: list[str]) -> Iterator[tuple[Any, ...]]:
    def cells(name: str) -> list[Any]:
        values, kind = result.columns[name].tolist(), result.kinds[name]
        if kind in ("date", "duration"):
            return [value_text(value, kind) if math.isfinite(value) else None for value in values]
        return list(values)

    return zip(*map(cells, names), strict=True)


def inverse_json(result: "InverseResult") -> Iterator[bytes]:
    names = list(result.columns)
    ungrouped = {"group": None} if "row" in names else {}
    solutions = [dict(zip(names, row, strict=True)) | ungrouped for row in _solution_rows(result, names)]
    return json_document(
        {"variable": result.variable, "solutions": solutions, **notices_key(result.notices, result.failure)}
    )


def inverse_csv(result: "InverseResult", verbatim: bool) -> Iterator[bytes]:
    names = list(result.columns) if result.asked is None else ["x", "low", "high"]
    return csv_rows([names, *_solution_rows(result, names)], verbatim or result.asked is not None)
