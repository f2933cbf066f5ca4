"""The screens of predict."""

import math
from typing import TYPE_CHECKING, Any

from fitcli.arrays import Array
from fitcli.data.cells.dates import value_text
from fitcli.data.sources import decode
from fitcli.errors import counted
from fitcli.predict.forward import PredictionJob
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import error_of_interval

if TYPE_CHECKING:
    from fitcli.predict.inverse import InverseResult

_MOST_ROWS = 1000


def _text(screen: Screen, value: Any, kind: str, error: float = math.nan) -> str:
    if kind in ("text", "count"):
        return "n/a" if value is None else str(value)
    if math.isinf(value):
        return "unbounded"
    return screen.number(value, error) if kind == "number" else value_text(value, kind)


def _errors(columns: dict[str, Array], otherwise: float = math.nan) -> list[float]:
    """For each row, the error to whose second digit its numbers are shown."""
    if "low" in columns:
        return list(map(error_of_interval, columns["low"].tolist(), columns["high"].tolist()))
    return [otherwise] * len(columns["prediction"])


def _say_if_cut(screen: Screen, rows: int) -> None:
    if rows > _MOST_ROWS:
        screen.prose(f"the first {_MOST_ROWS:,} of {counted(rows, 'row')}; --format csv has them all", "dim")


def show_predictions(screen: Screen, job: PredictionJob) -> None:
    inputs: list[list[str]] = [[] for _ in job.headings]
    outputs: dict[str, list[str]] = {name: [] for name in job.outputs}
    total = 0
    for block in job.blocks(lambda block: block, echo=True):
        room = max(_MOST_ROWS - total, 0)
        total += block.rows
        if room and block.echo:
            for cells, array in zip(inputs, block.echo.cells(), strict=True):
                cells += (decode(cell or b"") for cell in array[:room].to_pylist())
        errors = _errors({name: values[:room] for name, values in block.columns.items()}, job.residual_sd)
        for name, kind in job.outputs.items():
            values = block.columns[name][:room].tolist()
            if kind == "class":
                outputs[name] += ("n/a" if code < 0 else job.classes[code] for code in values)
            else:
                outputs[name] += (
                    _text(screen, value, kind, error) for value, error in zip(values, errors, strict=True)
                )

    # Where space is short, unused inputs go first, from the right. The first input stays, as it often names the row.
    columns = []
    for place, (heading, cells) in enumerate(zip(job.headings, inputs, strict=True)):
        spare = 4 + place if place in job.used else 4 + len(inputs) + place
        columns.append(TableColumn(heading, cells, is_text=True, spare=spare if place else 1))
    spares = {"prediction": 0, "class": 0, "low": 0, "high": 0, "residual": 2}
    columns += [TableColumn(name, cells, name == "class", spares.get(name, 3)) for name, cells in outputs.items()]
    if len(screen.table(columns)) < len(columns):
        screen.prose("not every column fits here; --format csv has them all", "dim")
    _say_if_cut(screen, total)


def show_inverse(screen: Screen, result: "InverseResult") -> None:
    if result.asked is not None:
        _show_one_reading(screen, result)
        return
    titles = {"y": result.subject, "x": result.variable}
    hidden = {"n"} if "row" in result.columns else set()
    if result.level is None:
        hidden |= {"low", "high"}
    else:
        titles |= {end: f"{100 * result.level:g}% {end}" for end in ("low", "high")}
    shown = {name: values[:_MOST_ROWS] for name, values in result.columns.items()}
    columns, errors = [], _errors(shown)
    for name, values in shown.items():
        if name not in hidden:
            kind = result.kinds[name]
            own_errors = errors if name in ("x", "low", "high") else [math.nan] * len(errors)
            cells = [
                _text(screen, value, kind, error) for value, error in zip(values.tolist(), own_errors, strict=True)
            ]
            columns.append(TableColumn(titles.get(name, name), cells, is_text=kind == "text"))
    screen.table(columns)
    _say_if_cut(screen, len(result.columns["x"]))


def _show_one_reading(screen: Screen, result: "InverseResult") -> None:
    goal = f"{result.subject} = {result.asked}"
    for values in zip(*(result.columns[name].tolist() for name in ("x", "low", "high")), strict=True):
        x, low, high = (_text(screen, value, result.kinds["x"], error_of_interval(*values[1:])) for value in values)
        screen.items([goal, f"at {result.variable} = {x}"], " ", "bold")
        has_low, has_high = map(math.isfinite, values[1:])
        if has_low and has_high:
            reach = f"{low} to {high}"
        elif has_low or has_high:
            reach = f"from {low}, with no upper end" if has_low else f"up to {high}, with no lower end"
        else:
            reach = "is unbounded"
        if result.level and not math.isnan(values[1]):
            screen.items([f"{100 * result.level:g}% interval", reach], " ")
    if not len(result.columns["x"]):
        screen.prose(f"No {result.variable} gives {goal}.", "bold")
