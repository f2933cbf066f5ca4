"""predict --inverse: the x at which a model gives each reading, with its interval. z is the linear predictor."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Matrix
from fitcli.core.numerics.root_finding import Branches, search_grid, stretch_ends
from fitcli.data.cells.dates import value_text
from fitcli.errors import DataError, UsageError, listed, quote
from fitcli.fitting.saved_model import SavedFit
from fitcli.fitting.solution import Failure
from fitcli.options.option import Given
from fitcli.options.spec import Source
from fitcli.predict.margins import IntervalSpec, Margin, check_interval, interval_notices, why_no_prediction_interval
from fitcli.predict.model_choice import Models, runs_of
from fitcli.predict.points import assignments
from fitcli.predict.unknowns import Readings, Unknowns, fixed_values, typed_unknowns, unknowns_in_table

Cause = Literal["slope", "plateau", "distance"]
_INTERVAL_FINENESS = 200  # the grid need only show where a reading first leaves the interval; bisection does the rest
_FAR = 1e9  # widths of the data, by which a curve that levels off has done so
_LEVEL = 1e-3  # of its rise over the data: what such a curve may still move after that


class Solutions(NamedTuple):
    """An entry for each solution. An end is infinite where the interval has none, and NaN without an interval."""

    reading: Array  # the index of the reading that it is for
    x: Array
    low: Array
    high: Array


class Calibration:
    """One model solved for one variable, with every other held still.

    An interval holds every x at which the reading lies within the model's own interval, as in Fieller's method.
    """

    def __init__(self, model: SavedFit, variable: str, fixed: Mapping[str, float], codes: Sequence[int]) -> None:
        """`fixed` holds the other numbers, and `codes` the level of each category."""
        self._model, self._predictor = model, model.predictor
        self._variable, self._fixed, self._codes = variable, fixed, codes
        self._low, self._high = model.ranges[variable]
        self._branches = Branches(self._linear_predictor, self._low, self._high)

    def _matrix(self, x: Array) -> Matrix:
        transform = self._model.transform
        numbers = np.empty((len(transform.numbers), len(x)))
        for row, name in enumerate(transform.numbers):
            numbers[row] = x if name == self._variable else self._fixed[name]
        return transform.matrix_at(numbers, self._codes)

    def _linear_predictor(self, x: Array) -> Array:
        return self._predictor.evaluate(self._matrix(x), self._model.point)

    def solve(self, goals: Array, margin: Margin | None, weights: Callable[[Array, Array], Array]) -> Solutions:
        """`goals` are values of z. `weights` gives the weight that each of some readings would have at an x."""
        readings, x = self._branches.solutions(goals)
        if margin is None or not len(x):
            return Solutions(readings, x, low=np.full(len(x), np.nan), high=np.full(len(x), np.nan))

        def is_plausible(at: Array, solution: Array) -> Array:
            matrix, reading = self._matrix(at), readings[solution]
            misses = self._predictor.evaluate(matrix, self._model.point) - goals[reading]
            return np.asarray(np.abs(misses) <= margin.half_width(matrix, weights(at, reading)))

        # Between two solutions the model is farthest from the reading where it turns, so the grid has those points.
        turns = [end for branch in self._branches.all for end in branch.x[[0, -1]]]
        grid = np.union1d(search_grid(self._low, self._high, _INTERVAL_FINENESS), turns)
        low, high = stretch_ends(is_plausible, grid, x)
        if (np.isinf(low) | np.isinf(high)).any() and self.cause_of_no_end(margin) == "slope":
            # The plausible x may be two rays with a gap between them (Fieller's case). The gap's edge bounds nothing.
            every = np.arange(len(x))
            far_low, far_high = (is_plausible(np.full(len(x), end), every) for end in (min(turns), max(turns)))
            is_open = (np.isinf(low) & far_high) | (np.isinf(high) & far_low)
            low, high = np.where(is_open, -np.inf, low), np.where(is_open, np.inf, high)
        own_weights = weights(x, readings)
        is_weighed = (own_weights > 0) & np.isfinite(own_weights)
        return Solutions(readings, x, np.where(is_weighed, low, np.nan), np.where(is_weighed, high, np.nan))

    def cause_of_no_end(self, margin: Margin) -> Cause:
        """Why an interval may be unbounded."""
        x = np.linspace(self._low, self._high, 101)
        x = x[np.isfinite(self._linear_predictor(x))]
        z = self._linear_predictor(x)
        rise = z.max() - z.min()
        if rise <= margin.half_width_of_difference(self._matrix(x[[z.argmin(), z.argmax()]])):
            return "slope"
        far = (self._high - self._low) * np.array([_FAR, _FAR**1.5])
        for ends in (self._low - far, self._high + far):
            if np.abs(np.diff(self._linear_predictor(ends))) <= _LEVEL * rise:
                return "plateau"
        return "distance"

    def limit_toward(self, goal: float) -> float | None:
        """The z nearest to a goal that has no solution; None if the model doesn't move with the variable."""
        ends = np.array([end for branch in self._branches.all for end in branch.y[[0, -1]]])
        return float(ends[np.abs(ends - goal).argmin()]) if len(ends) else None


_AT_THE_END = 1e-9  # of a range: a solution this close to its end is no extrapolation
_CAUSES = {
    "slope": "at this level the slope may be zero, so the data don't pin {x} down",
    "plateau": "the model levels off too close to the reading to set a limit on {x}",
    "distance": "away from the data the model's error grows faster than its value, so nothing limits {x}",
}


class InverseResult(NamedTuple):
    variable: str
    subject: str  # what a reading is of
    level: float | None  # None where there are no intervals
    # An entry for each solution, and one with no x for each reading of several that has none.
    # An end of an interval is infinite where there is no bound, and NaN where it is unknown.
    columns: dict[str, Array]
    kinds: dict[str, str]  # of each column: text, count, number, date or duration
    asked: str | None  # the reading as it was typed, where there is only one
    notices: list[str]
    failure: Failure | None


def invert(models: Models, source: Source, given: Given, spec: IntervalSpec) -> InverseResult:
    """Solve for the readings that --inverse lists, or for those in a column of the source."""
    if models.first.effects:
        raise UsageError("--inverse can't apply to a model with absorbed effects", "fit them as terms, with cat()")
    spec = _with_kind(models, spec)
    fixed = fixed_values(models, assignments(given.get("at", [])), source.options)
    if source.data is None:
        unknowns = typed_unknowns(models, given["inverse"], fixed, spec, source.options)
    else:
        unknowns = unknowns_in_table(models, source.open(), given["inverse"][0], given.get("by"), fixed, spec)
    return Inversion(models, unknowns, spec).result()


def _with_kind(models: Models, spec: IntervalSpec) -> IntervalSpec:
    """Unless one is asked for, the interval is that of a new reading, or of the mean where the model has only that."""
    if not models.first.family.has_one_predictor:
        raise UsageError(
            "--inverse can't apply to a model with a probability for each of several classes",
            "fit one class against the rest, with --family logistic --positive CLASS",
        )
    kind = spec.kind
    if kind is not None:
        check_interval(models.all, kind)
    elif model := next((model for model in models.all if model.uncertainty), None):
        kind = "confidence" if why_no_prediction_interval(model) else "prediction"
    if spec.weights is not None and kind == "confidence":
        raise UsageError("--weights can't apply, as this interval is not one for a new row")
    return spec._replace(kind=kind)


class Inversion:
    """Solves for all the readings, with one `Calibration` for each model and setting of the other columns."""

    def __init__(self, models: Models, unknowns: Unknowns, spec: IntervalSpec) -> None:
        self._models, self._unknowns, self._spec, self._variable = models, unknowns, spec, unknowns.variable
        model = self._model = models.first
        self._readings = Readings(models, unknowns)
        self._asked = unknowns.texts[0] if unknowns.texts and len(unknowns.texts) == 1 else None
        label = model.target.columns[0] if models.are_undone else model.target.label()
        self._subject = model.family.subject(label, model.classes)
        self._fixed_names = [name for name in models.numbers if name != self._variable]
        self._group_of = self._readings.group
        self._is_askable = np.isfinite(self._readings.goals) & (self._group_of < len(models.all))
        self._causes: dict[str, list[int]] = {}  # the readings whose interval has no end, by why
        self._limit: float | None = None  # the z nearest to the first reading that is out of reach

    def result(self) -> InverseResult:
        readings = self._readings
        if self._asked is not None and not self._is_askable[0]:
            raise self._not_a_reading()
        askable = np.flatnonzero(self._is_askable)
        askable = askable[np.argsort(readings.setting[askable], kind="stable")]
        parts = [self._solve(askable[run]) for _, run in runs_of(readings.setting[askable])]
        nothing = Solutions(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0))
        solved = Solutions(*(np.concatenate(field) for field in zip(nothing, *parts, strict=True)))
        unsolved = np.setdiff1d(np.arange(len(readings.n)), solved.reading)
        columns, kinds = self._columns(solved, unsolved if self._asked is None else unsolved[:0])
        return InverseResult(
            variable=self._variable,
            subject=self._subject,
            level=self._spec.level if self._spec.kind else None,
            columns=columns,
            kinds=kinds,
            asked=self._asked,
            notices=self._notices(solved, unsolved),
            failure=None if len(solved.x) else self._failure(),
        )

    def _not_a_reading(self) -> UsageError:
        if self._models.are_undone:
            label = self._model.target.label()
            return UsageError(f"the model is of {label}, which has no value where {self._subject} is {self._asked}")
        family = self._model.family
        return UsageError(f"--inverse needs {family.mean_range} for a {family.name} model, not {self._asked}")

    def _solve(self, which: Array) -> Solutions:
        """Solves for readings that share a model, and the values of its other columns."""
        readings, model = self._readings, self._models.all[self._group_of[which[0]]]
        numbers, codes = np.split(readings.held[:, which[0]], [len(self._fixed_names)])
        fixed = dict(zip(self._fixed_names, numbers.tolist(), strict=True))
        levels = codes[: len(model.transform.labels)].astype(int).tolist()
        calibration = Calibration(model, self._variable, fixed, levels)
        margin = self._spec.margin(model)
        solved = calibration.solve(readings.goals[which], margin, lambda x, at: self._weights(x, which[at]))
        if self._asked is not None and margin and np.isnan(solved.low).any():
            raise DataError(
                "the new row's weight must be above zero and finite", "give it with --at, or as --weights NUMBER"
            )
        if margin and (is_open := np.isinf(solved.low) | np.isinf(solved.high)).any():
            self._causes.setdefault(calibration.cause_of_no_end(margin), []).extend(which[solved.reading[is_open]])
        if not len(solved.x):
            self._limit = calibration.limit_toward(readings.goals[which[0]])
        return solved._replace(reading=which[solved.reading])

    def _weights(self, x: Array, which: Array) -> Array:
        """The weights that the means of some readings would have if the variable were x."""
        weights = self._unknowns.weights
        if self._variable not in weights.columns:
            return np.asarray(self._fixed_weights[which])
        numbers = {name: means[which] for name, means in self._weight_columns.items()}
        return np.asarray(self._readings.n[which] * weights.of({**numbers, self._variable: x}))

    @cached_property
    def _weight_columns(self) -> dict[str, Array]:
        others = [name for name in self._unknowns.weights.columns if name != self._variable]
        return {name: self._readings.mean(self._unknowns.known.numbers[name]) for name in others}

    @cached_property
    def _fixed_weights(self) -> Array:
        """The variance of a mean of n is Σ (σ²/w) / n²."""
        unknowns = self._unknowns
        numbers = {name: np.broadcast_to(values, len(unknowns.y)) for name, values in unknowns.known.numbers.items()}
        return np.asarray(self._readings.n / self._readings.mean(1 / unknowns.weights.of(numbers)))

    def _columns(self, solved: Solutions, unsolved: Array) -> tuple[dict[str, Array], dict[str, str]]:
        """The table of the answer, in the order of the readings, and the kind of each of its columns."""
        readings, unknowns, models = self._readings, self._unknowns, self._models
        order = np.argsort(np.append(solved.reading, unsolved), kind="stable")
        which = np.append(solved.reading, unsolved)[order]
        columns: dict[str, Array] = {}
        if models.by is not None:
            columns["model"] = np.array([*models.names, None], object)[self._group_of[which]]
        if unknowns.samples is not None:
            sample_codes = unknowns.samples.codes[readings.first_rows[which]]
            columns["group"] = np.array(unknowns.samples.levels, object)[sample_codes]
        elif unknowns.texts is None:
            columns["row"] = which + 1
        if unknowns.texts is None:
            columns["n"] = readings.n[which]
        columns["y"] = readings.y[which]
        kind = self._model.kind_of(self._variable)
        for name, values in (("x", solved.x), ("low", solved.low), ("high", solved.high)):
            in_order = np.append(values, np.full(len(unsolved), np.nan))[order]
            columns[name] = self._model.rounded(in_order, self._variable)
        kinds = {"model": "text", "group": "text", "row": "count", "n": "count", "y": models.answer_kind}
        return columns, {name: kinds.get(name, kind) for name in columns}

    def _named(self, which: Array | list[int]) -> str:
        """Names some readings in a notice. A reading that stands alone needs no name."""
        if self._asked is not None:
            return ""
        unknowns, rows = self._unknowns, self._readings.first_rows[np.unique(which)].tolist()
        if unknowns.texts is not None:
            names = [unknowns.texts[row] for row in rows]
        elif unknowns.samples is not None:
            names = [quote(unknowns.samples.levels[unknowns.samples.codes[row]] or "") for row in rows]
        else:
            names = [f"row {row + 1}" for row in rows]
        return f" for {listed(names, 4)}"

    def _notices(self, solved: Solutions, unsolved: Array) -> list[str]:
        readings, models = self._readings, self._models
        notices = [*self._unknowns.notices, *self._range_notices(solved)]
        for cause, which in self._causes.items():
            reason = _CAUSES[cause].format(x=self._variable)
            notices.append(f"the interval is unbounded{self._named(which)}: {reason}")
        notices += interval_notices(self._model, self._spec.kind)
        notices += models.notices(set(self._group_of[self._group_of >= 0].tolist()), wants_interval=True)
        is_missing = readings.n[unsolved] == 0
        if len(solved.x) and len(far := unsolved[~is_missing & (self._group_of[unsolved] < len(models.all))]):
            notices.append(f"there is no solution{self._named(far)}, beyond what the model gives")
        if is_missing.any():
            notices.append(f"there is no usable reading{self._named(unsolved[is_missing])}")
        has_errors = np.array([model.uncertainty is not None for model in models.all])[self._group_of[solved.reading]]
        if len(unweighed := solved.reading[has_errors & np.isnan(solved.low)]):
            notices.append(f"there is no interval{self._named(unweighed)}, without a weight above zero")
        if self._asked is None and len(several := np.flatnonzero(np.bincount(solved.reading) > 1)):
            notices.append(f"there are several solutions{self._named(several)}")
        if (readings.n > 1).any() and models.are_undone and not self._model.target.is_column:
            notices.append(f"replicates are averaged as {self._model.target.label()}")
        return notices

    def _range_notices(self, solved: Solutions) -> list[str]:
        """Warns of solutions, and of values held still, that lie outside the training data."""
        models, groups = self._models, self._group_of[solved.reading]
        names = [*self._fixed_names, self._variable]
        values = np.vstack([self._readings.held[: len(self._fixed_names), solved.reading], solved.x])
        lowest, highest = (ends[:, groups] for ends in models.ranges(names))
        slack = _AT_THE_END * (highest - lowest)
        is_below, is_outside = values < lowest - slack, (values < lowest - slack) | (values > highest + slack)
        is_outside[[name not in self._model.features for name in names]] = False
        notices = []
        if is_outside.any():
            ranges = listed(models.range_text(name) for name, row in zip(names, is_outside, strict=True) if row.any())
            which = solved.reading[is_outside.any(axis=0)]
            notices.append(f"extrapolating beyond the training range of {ranges}{self._named(which)}")
        if self._model.kind_of(self._variable) == "date" and is_below[-1].any():
            notices.append(
                f"the date found{self._named(solved.reading[is_below[-1]])} lies before the data: "
                f"the trend moves away from that {self._subject}, so it is no forecast"
            )
        return notices

    def _failure(self) -> Failure:
        """Why no reading has a solution."""
        if not self._is_askable.any():
            return Failure("no reading can be solved for", f"each must be a value that {self._subject} can take")
        goal = f"{self._subject} = {self._asked}" if self._asked is not None else "any of the readings"
        if self._limit is None:
            return Failure(f"the model gives {goal} at no single {self._variable}", "it doesn't change with it")
        nearest = self._models.predictions(np.array([self._limit]))
        kind = self._models.answer_kind
        text = f"{nearest[0]:.6g}" if kind == "number" else value_text(nearest[0], kind)
        return Failure(
            f"no {self._variable} gives {goal}, within the data or on the branch that continues them",
            f"the model comes no nearer than {text}",
        )
