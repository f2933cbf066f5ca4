"""The readings that --inverse is asked about: a list of values, or a column of a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Places
from fitcli.data.cells.labels import Labels
from fitcli.data.cells.readings import Reading
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import DataError, UsageError, counted, listed, quote
from fitcli.formula.column_choice import find_column
from fitcli.formula.levels import Groups
from fitcli.options.values import finite_number
from fitcli.predict.margins import IntervalSpec, NewWeights
from fitcli.predict.model_choice import Models
from fitcli.predict.points import model_names, read_cell, typed_ends


class ColumnValues(NamedTuple):
    """Values of a model's columns, for each reading or one for all."""

    numbers: dict[str, Array]
    codes: dict[str, Array]  # of levels, and of the models' groups; negative is missing


class Unknowns(NamedTuple):
    variable: str  # to solve for
    y: Array  # NaN is missing
    known: ColumnValues
    weights: NewWeights
    samples: Labels | None  # whose replicates are averaged
    texts: list[str] | None  # of values that were typed
    notices: list[str]


def _codes(models: Models, name: str, labels: Labels, places: Places) -> Array:
    return (models.first.transform.levels | models.by_levels)[name].encode(labels, places)


def fixed_values(models: Models, cells: dict[str, str], options: ReadOptions) -> ColumnValues:
    """What --at holds still."""
    if not cells:
        return ColumnValues({}, {})
    model, table = models.first, Table.of_cells("--at", cells, options)
    names = list(model_names(table, [*model.ranges, *models.labels], weights=None).values())
    numbers = [name for name in names if name in model.ranges]
    labels = [name for name in names if name in models.labels]
    if any(len(typed_ends(models, name, text)) > 1 for name, text in zip(names, cells.values(), strict=True)):
        raise UsageError("a range can't apply together with --inverse", "give --at one value")
    table.adopt(model.readings, names)
    (block,) = table.scan(numbers, labels, lambda block: block, keeps_every_row=True)
    codes = {name: _codes(models, name, found, block.places) for name, found in zip(labels, block.labels, strict=True)}
    if np.isnan(block.numbers).any() or any(code[0] < 0 for code in codes.values()):
        raise DataError("--at has a missing value")
    if models.by_columns and codes.keys() >= {*models.by_columns}:
        models.groups([codes[name] for name in models.by_columns], is_typed=True)
    return ColumnValues(dict(zip(numbers, block.numbers, strict=True)), codes)


def _variable(models: Models, free: list[str]) -> str:
    """The one column that is left to solve for."""
    if len(free) != 1:
        raise UsageError(
            f"--inverse solves for one variable, but the model has {len(free)} free"
            + (f": {listed(free)}" if free else ""),
            "fix all but one with --at NAME=VALUE",
        )
    for category in models.first.transform.recipe.category_variables:
        if category.derivation and free[0] in category.columns:
            raise UsageError(
                f"--inverse can't solve for {free[0]}, as {category.name} makes the model jump",
                f"list the predictions with --at {free[0]}=LOW..HIGH, or fit the trend alone",
            )
    return free[0]


def _target_column(models: Models) -> list[str]:
    """The name of the target's column if a reading is a value of it, and otherwise nothing."""
    return models.first.target.columns if models.are_undone else []


def _target_reading(models: Models) -> Reading | None:
    return models.first.readings.get(models.first.target.columns[0]) if models.are_undone else None


def _require_levels(lacking: list[str]) -> None:
    if lacking:
        raise UsageError(f"--inverse needs a level of {listed(lacking)}", f"add --at {lacking[0]}=LEVEL")


def typed_unknowns(
    models: Models, items: Sequence[str], fixed: ColumnValues, spec: IntervalSpec, options: ReadOptions
) -> Unknowns:
    """Reads the values on the command line. --at must give every other column of the model."""
    _require_levels([name for name in models.labels if name not in fixed.codes])
    variable = _variable(models, [name for name in models.numbers if name not in fixed.numbers])
    reading = _target_reading(models)
    texts = [text.strip() for item in items for text in _split(item, reading, options)]
    y = np.array([_value(text, models, options) for text in texts])
    numbers = fixed.numbers | dict.fromkeys(_target_column(models), y)
    weights = NewWeights(models.first, spec, [variable, *numbers], columns=None)
    return Unknowns(variable, y, ColumnValues(numbers, fixed.codes), weights, samples=None, texts=texts, notices=[])


def _split(item: str, reading: Reading | None, options: ReadOptions) -> list[str]:
    """Commas part the values, except one that is a decimal mark or stands before a year. Semicolons always do."""
    has_decimal_comma = options.decimal == "," or (reading and reading.decimal == "," and "." not in item)
    if ";" in item or has_decimal_comma:
        return item.split(";")
    if reading and reading.kind == "date":
        return re.split(r",(?!\s*\d{4}(?![-/.\d]))", item)
    if re.search(r"\d,0\d\d(?!\d)", item):
        raise UsageError(f"--inverse takes commas between values, not between thousands as in {quote(item)}")
    return item.split(",")


def _value(text: str, models: Models, options: ReadOptions) -> float:
    reading = _target_reading(models)
    if reading is None or reading.kind == "number":
        try:
            return finite_number(text.replace(",", "."), "--inverse")
        except UsageError as error:
            if not (reading and reading.unit):
                raise UsageError(str(error), "for a column of readings, name its FILE too") from None
    return read_cell("--inverse", models.first.target.columns[0], text, reading, options)


def unknowns_in_table(
    models: Models, table: Table, column: str, by: str | None, fixed: ColumnValues, spec: IntervalSpec
) -> Unknowns:
    """The model's other columns come from the table too, unless --at fixes them."""
    model = models.first
    column = find_column(column, table.columns).name
    free = [name for name in models.numbers if name not in fixed.numbers]
    lacking = [name for name in free if not table.columns.named(name)]
    variable = _variable(models, lacking if len(free) > 1 and lacking else free)
    labels = [name for name in models.labels if name not in fixed.codes]
    _require_levels([name for name in labels if not table.columns.named(name)])

    given = [variable, *fixed.numbers, *_target_column(models)]
    table.adopt({}, [name for name in model.ranges if table.columns.named(name)])
    weights = NewWeights(model, spec, [*given, *table.columns.positions], table.columns)
    numbers = [name for name in dict.fromkeys([*free, *weights.columns]) if name not in given]
    readings = {name: model.readings[name] for name in (*numbers, *labels) if name in model.readings}
    if reading := _target_reading(models):
        readings[column] = reading
    table.adopt(readings, [*numbers, *labels])
    samples = None if by is None else Groups(find_column(by, table.columns).name)
    found, sample_codes, notices = _read(models, table, list(dict.fromkeys([column, *numbers])), labels, samples)
    y = found.numbers[column]
    values = fixed.numbers | {name: found.numbers[name] for name in numbers} | dict.fromkeys(_target_column(models), y)
    known = ColumnValues(values, fixed.codes | found.codes)
    sample_labels = None if samples is None else Labels(sample_codes, [*samples.names])
    return Unknowns(variable, y, known, weights, samples=sample_labels, texts=None, notices=notices)


def _read(
    models: Models, table: Table, numbers: list[str], labels: list[str], samples: Groups | None
) -> tuple[ColumnValues, Array, list[str]]:
    """The whole of some columns, each row's sample, and the notices. A row that belongs to no sample is left out."""
    value_parts, code_parts = [np.empty((len(numbers), 0))], [np.empty((len(labels) + 1, 0), int)]
    ragged = 0
    all_labels = labels if samples is None else [*labels, samples.column]
    for block in table.scan(numbers, all_labels, lambda block: block, keeps_every_row=True):
        codes = np.zeros((len(labels) + 1, block.numbers.shape[1]), int)
        for row, name in enumerate(labels):
            codes[row] = _codes(models, name, block.labels[row], block.places)
        if samples:
            codes[-1] = samples.encode(block.labels[-1], block.places)
        value_parts.append(block.numbers)
        code_parts.append(codes)
        ragged += block.ragged
    values, codes = np.concatenate(value_parts, axis=1), np.concatenate(code_parts, axis=1)
    has_sample = codes[-1] >= 0
    if not has_sample.any():
        raise DataError(f"{table.name} has no rows" + (f" with a value of {samples.column}" if samples else ""))
    notices = list(table.notices)
    if ragged:
        notices.append(f"dropped {counted(ragged, 'row')} of the wrong width")
    if samples and (nameless := int(np.count_nonzero(~has_sample & ~np.isnan(values[0])))):
        notices.append(f"left out {counted(nameless, 'reading')} with no {samples.column}")
    values, codes = values[:, has_sample], codes[:, has_sample]
    found = ColumnValues(dict(zip(numbers, values, strict=True)), dict(zip(labels, codes[:-1], strict=True)))
    return found, codes[-1], notices + (samples.notices() if samples else [])


class Readings:
    """What is solved for: each row, or the mean of each sample's replicates.

    `held` has the values of the model's other numbers, then the codes of its labels. Readings that agree in all
    of them share a `setting`. `goals` are the values of z to reach.
    """

    def __init__(self, models: Models, unknowns: Unknowns) -> None:
        model, known, y = models.first, unknowns.known, unknowns.y
        held = [known.numbers[name] for name in models.numbers if name != unknowns.variable]
        held += [np.where(known.codes[name] < 0, np.nan, known.codes[name]) for name in models.labels]
        settings = np.array([np.broadcast_to(values, len(y)) for values in held]).reshape(len(held), len(y))
        setting_of_row, _ = _numbered(settings)
        if unknowns.samples is None:
            self._reading_of_row = self.first_rows = np.arange(len(y))
        else:
            self._reading_of_row, self.first_rows = _numbered(np.array([unknowns.samples.codes, setting_of_row]))
        self.setting, self.held = setting_of_row[self.first_rows], settings[:, self.first_rows]

        self._is_usable = ~np.isnan(y) & ~np.isnan(settings).any(axis=0)
        self.group = np.zeros(len(self.first_rows), int)
        if models.by is not None:
            groups = np.broadcast_to(models.groups([known.codes[name] for name in models.by_columns]), len(y))
            self._is_usable &= ~models.lack_levels(groups, known.codes)
            self.group = groups[self.first_rows]
        self.n = np.bincount(self._reading_of_row, self._is_usable).astype(int)
        # Replicates are averaged on the scale of the fit, as that is where their variance is σ²/n.
        means = self.mean(model.target.evaluate(lambda name: y) if models.are_undone else y)
        self.goals, self.y = model.family.link(means), self.mean(y)
        if models.are_undone and (undone := model.target.undo(means)) is not None:
            self.y = np.where((self.n > 1) & np.isfinite(means), undone, self.y)

    def mean(self, of_rows: Array | float) -> Array:
        return np.asarray(np.bincount(self._reading_of_row, np.where(self._is_usable, of_rows, 0.0)) / self.n)


def _numbered(keys: Array) -> tuple[Array, Array]:
    """A number for each distinct column of `keys`, in order of first appearance; and where each first appears."""
    if not len(keys):
        return np.zeros(keys.shape[1], int), np.zeros(1, int)
    _, firsts, numbers = np.unique(np.nan_to_num(keys, nan=np.inf), axis=1, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers.ravel()], np.sort(firsts)
