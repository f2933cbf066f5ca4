"""A saved model applied to new rows, block by block. z is a row's linear predictor, or the value of its curve."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.logistic import sigmoid
from fitcli.core.numerics.matrix import Matrix
from fitcli.data.blocks import Block, Echo
from fitcli.data.table import Table
from fitcli.errors import DataError, counted, listed
from fitcli.formula.levels import ClassLevels
from fitcli.formula.recipe import level_truth, scan
from fitcli.predict.margins import IntervalSpec, NewWeights, check_interval, interval_notices, likeliest_log_odds
from fitcli.predict.model_choice import Models, runs_of

if TYPE_CHECKING:
    from fitcli.predict.points import Points

Presented = TypeVar("Presented")


class PredictedRows(NamedTuple):
    """Some rows' answers."""

    columns: dict[str, Array]  # NaN is unknown; a class is its index, and −1 where that is unknown
    echo: Echo | None

    @property
    def rows(self) -> int:
        return len(self.columns["prediction"])


class _Tally(NamedTuple):
    """What the notices say."""

    outside: Array  # for each feature, the rows beyond its training range
    empty: int
    ragged: int
    groups: frozenset[int]

    def plus(self, other: "_Tally") -> "_Tally":
        return _Tally(
            outside=self.outside + other.outside,
            empty=self.empty + other.empty,
            ragged=self.ragged + other.ragged,
            groups=self.groups | other.groups,
        )


class PredictionJob:
    """`outputs` gives the kind of each column of the answers: number, date, duration or class.

    `headings` are those of the input, and `used` the positions of those that the predictions depend on.
    """

    def __init__(self, table: Table, models: Models, spec: IntervalSpec, points: "Points | None" = None) -> None:
        model = self._model = models.first
        self._table, self._models, self._spec, self.points = table, models, spec, points
        needed = models.numbers if points else model.transform.required  # only a file's rows number themselves
        models.check_has_groups(table.columns, is_typed=points is not None)
        table.adopt(model.readings, [*needed, *models.labels])
        if spec.kind:
            check_interval(models.all, spec.kind)
        self._predictors = [each.predictor for each in models.all]
        self._margins = list(map(spec.margin, models.all))
        self._weights = NewWeights(model, spec, table.columns.positions, table.columns)
        self.classes = model.classes or ()
        self._choose_columns()
        self._features = model.features
        self._lowest, self._highest = models.ranges(self._features)
        self._tally = _Tally(np.zeros(len(self._features), int), empty=0, ragged=0, groups=frozenset())

    @property
    def residual_sd(self) -> float:
        """The least among the models, where it is in the units of the predictions; otherwise NaN."""
        variances = [each.uncertainty.variance for each in self._models.all if each.uncertainty]
        known = [float(variance) for variance in variances if variance is not None]
        is_in_own_units = self._model.family.is_in_units_of_y and self._model.target.is_column
        return min(known) ** 0.5 if known and is_in_own_units else np.nan

    def _choose_columns(self) -> None:
        """Which columns to read, and which to write. A residual needs the target among them."""
        model, columns = self._model, self._table.columns
        observed = [*model.target.columns, *(model.roles["trials"].columns if "trials" in model.roles else ())]
        has_target = all(columns.named(name) for name in (*observed, *model.target.tested_columns))
        needed = [*self._models.numbers, *self._weights.columns]
        self._reads_classes = has_target and bool(self.classes) and model.target.expression.op == "column"
        self._numbers = list(dict.fromkeys([*needed, *(observed if has_target and not self._reads_classes else ())]))
        self._lenient = set(self._numbers) - set(needed)  # a bad cell there costs only a residual
        target_labels = observed if self._reads_classes else model.target.tested_columns
        self._labels = [*self._models.labels, *(target_labels if has_target else ())]

        has_header = any(column.heading for column in columns.all)
        self.headings = [column.heading if has_header else column.name for column in columns.all]
        self.used = {columns.positions[name] for name in (*needed, *self._models.labels) if name in columns.positions}
        kind = self._models.answer_kind
        self.outputs = {"prediction": kind}
        if self.classes:
            self.outputs["class"] = "class"
        if self._spec.kind:
            self.outputs |= {"low": kind, "high": kind}
        if has_target:
            self.outputs["residual"] = "number" if kind == "date" else kind  # between two dates, in days
        if not model.family.has_one_predictor:
            self.outputs |= {f"p_{name}": "number" for name in self.classes}

    def blocks(self, present: Callable[[PredictedRows], Presented], *, echo: bool) -> Iterator[Presented]:
        """`present` runs in the worker threads. With `echo`, each block carries the input's own cells."""

        def work(block: Block) -> tuple[Presented, _Tally]:
            if self.points:
                block = self.points.spread(block, self._numbers)
            columns, tally = self._answer(block)
            return present(PredictedRows(columns, block.echo)), tally

        echoed = [column.name for column in self._table.columns.all] if echo else []
        for result, tally in scan(
            self._table, self._numbers, self._labels, work, echo=echoed, keeps_every_row=True, lenient=self._lenient
        ):
            self._tally = self._tally.plus(tally)
            yield result

    def _answer(self, block: Block) -> tuple[dict[str, Array], _Tally]:
        """The output columns of some rows, and what the notices must say of them."""
        numbers = dict(zip(self._numbers, block.numbers, strict=True))
        weights = self._weights.of(numbers)
        if self._models.by is None:
            codes = None
            matrix, known = self._model.transform.apply(block, self._table.skips_bad_rows)
            if self._model.effects:
                effects = self._models.absorbed_effects(block)
                matrix = matrix._replace(offset=effects if matrix.offset is None else effects + matrix.offset)
                known &= ~np.isnan(effects)
            z, half_width = self._linear_predictor(0, matrix, weights)
        else:
            codes = self._models.codes(block)
            z, half_width, known = self._linear_predictor_by_group(block, codes, weights)
        known = self._within_domain(z, known, block)
        if not self._table.skips_bad_rows:
            self._weights.check(numbers, known, block.places)
        z = np.where(known, z, np.nan)

        family = self._model.family
        observed = self._observed(block, numbers) if "residual" in self.outputs else None
        columns = (self._means if family.has_one_predictor else self._probabilities)(z, half_width, observed)
        if self.classes and (classes := family.predicted_classes(z)) is not None:
            columns["class"] = np.where(known, classes, -1)
        tally = _Tally(
            outside=self._outside(block, codes),
            empty=int(np.isnan(columns["prediction"]).sum()),
            ragged=block.ragged,
            groups=frozenset([0] if codes is None else np.flatnonzero(np.bincount(codes[codes >= 0])).tolist()),
        )
        for name, kind in self.outputs.items():
            if kind == "date":
                columns[name] = self._model.rounded(columns[name], self._model.target.columns[0])
        return columns, tally

    def _means(self, z: Array, half_width: Array | None, observed: Array | None) -> dict[str, Array]:
        """The answers of a model with one linear predictor for each row."""
        models, predictions = self._models, self._models.predictions(z)
        columns = {"prediction": predictions}
        if half_width is not None:
            ends = models.predictions(z - half_width), models.predictions(z + half_width)
            low, high = np.minimum(*ends), np.maximum(*ends)
            if models.are_undone and not self._model.target.is_column:
                # 1/y may pass its pole, and the whole interval of √y may lie below zero.
                is_sound = (low <= predictions) & (predictions <= high)
                is_sound &= (low < high) | (high != 0) | (half_width == 0)
                low, high = np.where(is_sound, [low, high], np.nan)
            columns |= {"low": low, "high": high}
        if observed is not None:
            columns["residual"] = observed - predictions
        return columns

    def _probabilities(self, z: Array, half_width: Array | None, observed: Array | None) -> dict[str, Array]:
        """The answers of a model with a linear predictor for each class. It predicts P of the likeliest class."""
        family = self._model.family
        shares = family.mean(z)
        columns = {f"p_{name}": own for name, own in zip(self.classes, shares, strict=True)}
        predictions = columns["prediction"] = shares.max(axis=0)
        if half_width is not None:
            log_odds, _ = likeliest_log_odds(family, z)
            columns |= {"low": sigmoid(log_odds - half_width), "high": sigmoid(log_odds + half_width)}
        if observed is not None:
            columns["residual"] = np.where(np.isnan(observed + predictions), np.nan, family.residuals(z, observed))
        return columns

    def _linear_predictor(self, code: int, matrix: Matrix, weights: Array | float) -> tuple[Array, Array | None]:
        """z of some rows by one model, and the half-width of its interval if there is one."""
        margin = self._margins[code]
        z = self._predictors[code].evaluate(matrix, self._models.all[code].point)
        return z, margin.half_width(matrix, weights) if margin else None

    def _linear_predictor_by_group(
        self, block: Block, codes: Array, weights: Array | float
    ) -> tuple[Array, Array | None, Array]:
        """As `_linear_predictor`, each row by its own group's model; and which rows have an answer."""
        family = self._model.family
        shape = (len(codes),) if family.has_one_predictor else (family.predictor_count(self._model.classes), len(codes))
        z, half_width = np.full(shape, np.nan), np.full(len(codes), np.nan)
        matrix, known = self._models.transform_for(codes).apply(block, self._table.skips_bad_rows)
        has_model = (codes >= 0) & (codes < len(self._models.all))
        order = np.flatnonzero(has_model)[np.argsort(codes[has_model])]
        matrix, weights = matrix.take(order), np.broadcast_to(weights, len(codes))[order]
        for code, run in runs_of(codes[order]):
            z[..., order[run]], half_width[order[run]] = self._linear_predictor(code, matrix.take(run), weights[run])
        levels = self._model.transform.levels
        level_codes = {
            name: levels[name].encode(block.labels[self._labels.index(name)], block.places)
            for name in self._models.with_absent_levels
        }
        known &= has_model & ~self._models.lack_levels(codes, level_codes)
        return z, half_width if self._spec.kind else None, known

    def _within_domain(self, z: Array, known: Array, block: Block) -> Array:
        """The known rows that have a finite z. Unless bad rows are skipped, any other is an error."""
        is_finite = np.isfinite(np.atleast_2d(z)).all(axis=0)
        if not self._table.skips_bad_rows and (undefined := known & ~is_finite).any():
            row = int(undefined.argmax())
            values = zip(self._models.numbers, block.numbers[:, row], strict=False)
            cells = " and ".join(f"{name} is {value:g}" for name, value in values)
            raise DataError(
                f"{block.places.of(row)}: the model has no finite value where {cells}",
                "correct the cell, or pass --skip-bad-rows" if block.places.word else "",
            )
        return np.asarray(known & is_finite)

    def _observed(self, block: Block, numbers: dict[str, Array]) -> Array:
        """The target, as a prediction gives it."""
        target, trials = self._model.target, self._model.roles.get("trials")
        if self.classes and self._reads_classes:
            return ClassLevels(target.columns[0], self.classes).recognised(block.labels[-1])
        labels = dict(zip(self._labels, block.labels, strict=True))
        numbers = numbers | {test.text: level_truth(test, labels[test.args[0].name]) for test in target.level_tests}
        if self.classes:  # of a comparison
            return np.asarray(np.abs(target.expression.evaluate(numbers) - self.classes.index("false")))
        if self._models.are_undone:
            return numbers[target.columns[0]]
        values = target.evaluate(numbers.__getitem__)
        return values / trials.evaluate(numbers.__getitem__) if trials else values

    def _outside(self, block: Block, codes: Array | None) -> Array:
        """For each feature, how many rows lie beyond the training range of their model."""
        counts = np.zeros(len(self._features), int)
        for at, (name, lowest, highest) in enumerate(zip(self._features, self._lowest, self._highest, strict=True)):
            slot = self._numbers.index(name)
            if block.low[slot] >= lowest.max() and block.high[slot] <= highest.min():
                continue
            values = block.numbers[slot]
            if codes is not None:
                has_model = (codes >= 0) & (codes < len(lowest))
                values, lowest, highest = values[has_model], lowest[codes[has_model]], highest[codes[has_model]]
            counts[at] = np.count_nonzero((values < lowest) | (values > highest))
        return counts

    def notices(self) -> list[str]:
        """They are complete only once all the blocks have been drawn."""
        tally = self._tally
        notices = [*self._table.notices, *self._target_notices(), *interval_notices(self._model, self._spec.kind)]
        notices += self._models.notices(tally.groups, wants_interval=self._spec.kind is not None)
        outside = [
            f"{self._models.range_text(name)} in {counted(int(count), 'row')}"
            for name, count in zip(self._features, tally.outside, strict=True)
            if count
        ]
        if outside:
            notices.append(f"extrapolating beyond the training range of {listed(outside, 3)}")
        if tally.empty:
            notices.append(f"no prediction for {counted(tally.empty, 'row')} that lacked a usable value")
        if tally.ragged:
            notices.append(f"dropped {counted(tally.ragged, 'row')} of the wrong width")
        return notices

    def _target_notices(self) -> list[str]:
        """What the predictions of a transformed target mean."""
        model = self._model
        if self.classes or model.target.is_column:
            return []
        label = model.target.label()
        if model.target.expression.is_condition:
            return []  # the mean of a comparison is the probability that it holds, and has no units
        if not self._models.are_undone:
            return [f"predictions are of {label}, which can't be turned back into the units of one column"]
        name, meaning = model.target.columns[0], "medians rather than means"
        if (quantile := model.loss.quantile) is not None:
            at_low, at_high = model.target.evaluate(lambda _: np.array(model.ranges[name]))
            meaning = f"its {quantile if at_low <= at_high else 1 - quantile:g} quantile"
        return [f"the model is of {label}; predictions are back in the units of {name}, as {meaning}"]
