"""The readings that --inverse is asked about: a list of values, or a column of a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.answers import IntervalSpec, NewWeights
from fitcli.commands.choosing import Models
from fitcli.commands.points import model_names, read_cell
from fitcli.data.blocks import Block, Places
from fitcli.data.cells.labels import Labels
from fitcli.data.cells.readings import Reading
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import DataError, UsageError, counted, listed, quote
from fitcli.formula.levels import Groups
from fitcli.formula.lookup import find_column
from fitcli.options.values import finite_number


class Known(NamedTuple):
    """Values of a model's columns, for each reading or one for all."""

    numbers: dict[str, Array]
    codes: dict[str, Array]  # of levels, and of the models' groups; negative is missing


class Unknowns(NamedTuple):
    variable: str  # to solve for
    y: Array  # NaN is missing
    known: Known
    weights: NewWeights
    samples: Labels | None  # whose replicates are averaged
    texts: list[str] | None  # of values that were typed
    notices: list[str]


def _codes(models: Models, name: str, labels: Labels, places: Places) -> Array:
    if name == models.by:
        return models.codes(labels, places)
    return models.first.transform.levels[name].encode(labels, places)


def fixed_values(models: Models, cells: dict[str, str], options: ReadOptions) -> Known:
    """What --at holds still."""
    if not cells:
        return Known({}, {})
    model, table = models.first, Table.of_cells("--at", cells, options)
    names = list(model_names(table, [*model.ranges, *models.labels], weights=None).values())
    numbers, labels = [name for name in names if name in model.ranges], [n for n in names if n in models.labels]
    if any(".." in text and name in numbers for name, text in zip(names, cells.values(), strict=True)):
        raise UsageError("a range can't apply together with --inverse", "give --at one value")
    table.adopt(model.readings, names)
    (block,) = table.scan(numbers, labels, lambda block: block, keeps_every_row=True)
    codes = {name: _codes(models, name, found, block.places) for name, found in zip(labels, block.labels, strict=True)}
    if np.isnan(block.numbers).any() or any(code[0] < 0 for code in codes.values()):
        raise DataError("--at has a missing value")
    return Known(dict(zip(numbers, block.numbers, strict=True)), codes)


def _variable(models: Models, free: list[str]) -> str:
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
    """Its name, where a reading is a value of it."""
    return models.first.target.columns if models.are_undone else []


def _require_levels(lacking: list[str]) -> None:
    if lacking:
        raise UsageError(f"--inverse needs a level of {listed(lacking)}", f"add --at {lacking[0]}=LEVEL")


def typed(models: Models, items: Sequence[str], fixed: Known, spec: IntervalSpec, options: ReadOptions) -> Unknowns:
    _require_levels([name for name in models.labels if name not in fixed.codes])
    variable = _variable(models, [name for name in models.numbers if name not in fixed.numbers])
    reading = models.first.readings.get(models.first.target.columns[0]) if models.are_undone else None
    texts = [text.strip() for item in items for text in _split(item, reading, options)]
    y = np.array([_value(text, reading, options) for text in texts])
    numbers = fixed.numbers | dict.fromkeys(_target_column(models), y)
    weights = NewWeights(models.first, spec, [variable, *numbers], columns=None)
    return Unknowns(variable, y, Known(numbers, fixed.codes), weights, samples=None, texts=texts, notices=[])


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


def _value(text: str, reading: Reading | None, options: ReadOptions) -> float:
    if reading is None or reading.kind == "number":
        try:
            return finite_number(text.replace(",", "."), "--inverse")
        except UsageError as error:
            if not (reading and reading.unit):
                raise UsageError(str(error), "for a column of readings, name its FILE too") from None
    return read_cell("--inverse", "y", text, reading, options)


def in_table(models: Models, table: Table, column: str, by: str | None, fixed: Known, spec: IntervalSpec) -> Unknowns:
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
    if models.are_undone:
        readings[column] = model.readings[model.target.columns[0]]
    table.adopt(readings, [*numbers, *labels])
    samples = None if by is None else Groups(find_column(by, table.columns).name)

    value_parts, code_parts, ragged = [np.empty((1 + len(numbers), 0))], [], 0
    read_labels = [*labels, *([samples.column] if samples else [])]
    block: Block
    for block in table.scan([column, *numbers], read_labels, lambda block: block, keeps_every_row=True):
        codes = [_codes(models, name, found, block.places) for name, found in zip(labels, block.labels, strict=False)]
        if samples:
            codes.append(samples.encode(block.labels[-1], block.places))
        value_parts.append(block.numbers)
        code_parts.append(np.array(codes, int).reshape(len(codes), block.numbers.shape[1]))
        ragged += block.ragged
    y, *values = np.concatenate(value_parts, axis=1)
    if not len(y):
        raise DataError(f"{table.name} has no rows")
    all_codes = np.concatenate(code_parts, axis=1)
    known = Known(
        numbers=fixed.numbers | dict(zip(numbers, values, strict=True)) | dict.fromkeys(_target_column(models), y),
        codes=fixed.codes | dict(zip(labels, all_codes, strict=False)),
    )
    notices = [*table.notices, *([f"dropped {counted(ragged, 'row')} of the wrong width"] if ragged else [])]
    sample_labels = None if samples is None else Labels(all_codes[-1], [*samples.names, None])
    return Unknowns(variable, y, known, weights, samples=sample_labels, texts=None, notices=notices)
