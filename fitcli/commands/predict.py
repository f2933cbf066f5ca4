"""predict: a saved model applied to new rows, block by block."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.distributions import critical_value
from fitcli.core.numerics.matrix import SLAB, Matrix
from fitcli.data.blocks import Block, Echo
from fitcli.data.cells.dates import iso_text
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import UsageError, counted, listed
from fitcli.fitting.model import Model
from fitcli.formula.levels import Classes
from fitcli.formula.parser import parse_single
from fitcli.formula.recipe import Recipe
from fitcli.formula.roles import Roles
from fitcli.formula.scan import scan
from fitcli.formula.terms import Term, Variable

Result = TypeVar("Result")


class PredictRequest(NamedTuple):
    interval: str | None = None
    level: float = 0.95
    weights: str | None = None  # a number or a term, in place of the model's own


class Predictions(NamedTuple):
    numbers: dict[str, Array]  # prediction, and where they apply low, high and residual; NaN is unknown
    classes: Array | None  # 0 or 1, and -1 where there is no prediction
    are_dates: bool
    echo: Echo | None

    def is_date(self, name: str) -> bool:
        return self.are_dates and name != "residual"  # which is in days


class Interval:
    """The half-width of an interval around a score."""

    def __init__(self, model: Model, kind: str, level: float) -> None:
        if model.uncertainty is None:
            raise UsageError(
                "this model has no intervals, as it has no standard errors",
                "they need a converged fit without --l2, on more rows than parameters",
            )
        if kind == "prediction" and (model.uncertainty.variance is None or not model.family.is_in_units_of_y):
            raise UsageError("this model has no prediction interval", "use --interval confidence")
        self._model, self._root = model, model.uncertainty.root
        self._variance = float(model.uncertainty.variance or 0) if kind == "prediction" else 0.0
        self._critical = float(critical_value(level, model.uncertainty.degrees_of_freedom))

    def reach(self, matrix: Matrix, weights: Array | float) -> Array:
        rows, step = matrix.dense.shape[1], max(2 * SLAB // matrix.width, 64)
        slabs = (matrix.take(slice(start, start + step)) for start in range(0, rows or 1, step))
        parts = (self._model.predictor.jacobian(slab, self._model.point).times(self._root.T) for slab in slabs)
        variances = np.concatenate([np.einsum("ij,ij->j", part, part) for part in parts])
        return np.asarray(self._critical * np.sqrt(variances + (self._variance and self._variance / weights)))


def given_row(model: Model, cells: dict[str, str], options: ReadOptions, request: PredictRequest) -> Table:
    """The row that --at gives, which may name only what the model can use."""
    table = Table.of_cells("--at", cells, options)
    usable = [*model.ranges, *model.transform.levels, *model.target.columns]
    matched = {column.name for name in usable if (column := table.columns.named(name))}
    for column in table.columns.all:
        if column.name not in matched and column.name not in (request.weights or ""):
            raise UsageError(
                f"--at {column.name} can't apply: the model has no such column",
                f"it has {listed(dict.fromkeys(usable))}",
            )
    return table


def weight_of(model: Model, given: str | None, table: Table | None, known: list[str]) -> Term | float:
    """The weight of a new row, for a prediction interval: a term to evaluate, or a constant."""
    roles = model.roles
    if given is not None:
        if roles.weights is None:
            raise UsageError("--weights can't apply, as the model was fitted without weights")
        try:
            value = float(given)
        except ValueError:
            if table is None:
                raise UsageError(f"--weights needs a number here, not {given}") from None
            return parse_single(given, table.columns, "--weights")
        if not 0 < value < np.inf:
            raise UsageError(f"--weights must be above zero, not {given}")
        return value**-2 if roles.weights_are_sigmas else value
    if roles.weights is None:
        return 1.0
    if lacking := [name for name in roles.weights.columns if name not in known]:
        what = "σ" if roles.weights_are_sigmas else "weight"
        raise UsageError(
            f"the interval depends on the new row's {what}, {roles.weights.label()}, which is not given",
            f"supply {listed(lacking)} as a column or with --at, or pass the {what} itself as --weights NUMBER",
        )
    return roles.weights


def weighting_recipe(model: Model, weight: Term | float) -> Recipe:
    """How to get the weights of new rows from their columns; it needs none for a constant."""
    term = weight if isinstance(weight, Term) else None
    return Recipe([], Roles(weights=term, weights_are_sigmas=model.roles.weights_are_sigmas))


class Predictor:
    def __init__(self, table: Table, model: Model, request: PredictRequest) -> None:
        self._table, self._model, self._predictor = table, model, model.predictor
        features, target = model.transform.recipe, model.target
        table.adopt(model.readings, model.transform.required)
        self._interval = Interval(model, request.interval, request.level) if request.interval else None
        self._weight: Term | float = 1.0
        if request.interval == "prediction":
            self._weight = weight_of(model, request.weights, table, list(table.columns.positions))
        self._weighting = weighting_recipe(model, self._weight)
        self._is_undone = model.gives_own_units
        self._gives_dates = self._is_undone and model.kind_of(target.columns[0]) == "date"
        self._target = target
        self._has_target = all(table.columns.named(name) for name in target.columns)
        self._classes = Classes(target.columns[0], model.classes) if model.classes and self._has_target else None
        target_numbers = target.columns if self._has_target and not model.classes else []
        self._numbers = list(dict.fromkeys([*features.numbers, *self._weighting.numbers, *target_numbers]))
        self._lenient = set(target_numbers) - {*features.numbers, *self._weighting.numbers}  # needed only for residuals
        self._labels = [*features.labels, *(target.categories if self._classes else ())]
        self._ranges = np.array([model.ranges[name] for name in features.numbers]).reshape(-1, 2)
        columns = table.columns.all
        has_header = any(column.heading for column in columns)
        self._inputs = [column.name for column in columns]
        self.headings = [c.heading if has_header else c.name for c in columns]
        self.outputs = ["prediction", *["class"] * bool(model.classes), *["low", "high"] * bool(self._interval)]
        self.outputs += ["residual"] * self._has_target
        self.output_headings = [_unused(name, self.headings) for name in self.outputs]
        self._outside, self._empty, self._dropped = np.zeros(len(self._ranges), int), 0, 0

    def blocks(self, present: Callable[[Predictions], Result], echo: bool) -> Iterator[Result]:
        """`present` runs in the worker threads. With `echo`, each block carries the input's own cells."""

        def work(block: Block) -> tuple[Result, Array, int, int]:
            predictions = self._predict(block)
            some = block.numbers[: len(self._ranges)]
            outside = np.zeros(len(some), int)
            within = (block.low[: len(some)] >= self._ranges[:, 0]) & (block.high[: len(some)] <= self._ranges[:, 1])
            for row in np.flatnonzero(~within):
                outside[row] = np.count_nonzero((some[row] < self._ranges[row, 0]) | (some[row] > self._ranges[row, 1]))
            return (present(predictions), outside, int(np.isnan(predictions.numbers["prediction"]).sum()), block.ragged)

        names = self._inputs if echo else []
        for result, outside, empty, ragged in scan(
            self._table, self._numbers, self._labels, work, echo=names, keeps_every_row=True, lenient=self._lenient
        ):
            self._outside, self._empty, self._dropped = (
                self._outside + outside,
                self._empty + empty,
                self._dropped + ragged,
            )
            yield result

    def _predict(self, block: Block) -> Predictions:
        model, transform, skip = self._model, self._model.transform, self._table.skips_bad_rows
        matrix, known = transform.apply(block, skip)
        scores = np.where(known, self._predictor.scores(matrix, model.point), np.nan)
        result = {"prediction": self._answer(scores)}
        if self._interval:
            reach = self._interval.reach(matrix, self._weights(block, known))
            ends = self._answer(scores - reach), self._answer(scores + reach)
            low, high = np.minimum(*ends), np.maximum(*ends)
            # 1/y may pass its pole, and the whole interval of √y may lie below zero.
            is_interval = (low <= result["prediction"]) & (result["prediction"] <= high)
            is_interval &= (high != 0) | (reach == 0) | bool(model.classes)
            result |= {"low": np.where(is_interval, low, np.nan), "high": np.where(is_interval, high, np.nan)}
        if self._has_target:
            result["residual"] = self._observed(block) - result["prediction"]
        classes = np.where(known, scores >= 0, -1) if model.classes else None
        return Predictions(result, classes, self._gives_dates, block.echo)

    def _answer(self, scores: Array) -> Array:
        undone = self._target.undo(scores) if self._is_undone and not self._target.is_column else None
        return self._model.family.mean(scores) if undone is None else undone

    def _weights(self, block: Block, known: Array) -> Array | float:
        if not isinstance(self._weight, Term):
            return self._weight
        numbers = block.numbers[[self._numbers.index(name) for name in self._weighting.numbers]]
        values = self._weighting.values(numbers)
        self._weighting.undefined(
            values, known & ~np.isnan(numbers).any(axis=0), block.places, self._table.skips_bad_rows
        )
        return np.asarray(values[-1])

    def _observed(self, block: Block) -> Array:
        if self._classes:
            return self._classes.recognised(block.labels[-1])
        target = Term.plain(Variable(self._target.columns[0])) if self._is_undone else self._target
        return target.evaluate(lambda name: block.numbers[self._numbers.index(name)])

    def notices(self) -> list[str]:
        """Complete once the blocks have all been drawn."""
        model, notices = self._model, list(self._table.notices)
        if not (model.classes or self._target.is_column):
            label, name = self._target.label(), self._target.columns[0]
            notices.append(
                f"the model is of {label}; predictions are back in the units of {name}, as medians rather than means"
                if self._is_undone
                else f"predictions are of {label}, which can't be turned back into the units of one column"
            )
        if lacking := [name for name, value in zip(model.names, model.estimates, strict=True) if np.isnan(value)]:
            notices.append(f"the model has no estimate for {listed(lacking)}, which predictions ignore")
        outside = [
            f"{name} ({range_text(model, name)}) in {counted(int(count), 'row')}"
            for name, count in zip(model.transform.recipe.numbers, self._outside, strict=True)
            if count
        ]
        notices += [f"extrapolating beyond the training range of {listed(outside, 3)}"] * bool(outside)
        notices += [f"no prediction for {counted(self._empty, 'row')} that lacked a usable value"] * bool(self._empty)
        return notices + [f"dropped {counted(self._dropped, 'row')} of the wrong width"] * bool(self._dropped)


def _unused(name: str, taken: list[str]) -> str:
    """The input keeps its own columns, so a second prediction becomes prediction_2."""
    return next(each for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3))) if each not in taken)


def range_text(model: Model, name: str) -> str:
    return " to ".join(iso_text(end) if model.kind_of(name) == "date" else f"{end:.10g}" for end in model.ranges[name])
