"""The screens of predict."""

import math
from collections.abc import Iterable

from fitcli.commands.inverse import InverseResult
from fitcli.commands.predict import Predictions
from fitcli.data.cells.dates import iso_text
from fitcli.data.sources import decode
from fitcli.errors import counted
from fitcli.render.terminal.screen import Column, Screen

_MOST_ROWS = 1000


def show_predictions(
    screen: Screen,
    blocks: Iterable[Predictions],
    inputs: list[str],
    outputs: list[str],
    classes: tuple[str, ...] | None,
) -> None:
    given: list[list[str]] = [[] for _ in inputs]
    found: dict[str, list[str]] = {name: [] for name in outputs}
    total = 0
    for block in blocks:
        room = max(_MOST_ROWS - total, 0)
        total += len(block.numbers["prediction"])
        if room and block.echo:
            for cells, array in zip(given, block.echo.cells(), strict=True):
                cells += map(decode, array[:room].to_pylist())
        for name, values in block.numbers.items():
            found[name] += map(iso_text if block.is_date(name) else screen.number, values[:room].tolist())
        if classes and block.classes is not None:
            found["class"] += [(*classes, "n/a")[side] for side in block.classes[:room]]
    columns = [Column(name, cells, True, 2 + at) for at, (name, cells) in enumerate(zip(inputs, given, strict=True))]
    shown = screen.table(
        columns + [Column(name, cells, name == "class", name == "residual") for name, cells in found.items()]
    )
    if not set(inputs) <= set(shown):
        screen.prose("not every column fits here; --format csv has them all", "dim")
    if total > _MOST_ROWS:
        screen.prose(f"the first {_MOST_ROWS:,} of {counted(total, 'row')}; --format csv has them all", "dim")


def show_inverse(screen: Screen, result: InverseResult) -> None:
    text = iso_text if result.is_date else screen.number
    for x, low, high in result.solutions:
        reach = "is unbounded" if math.isnan(low) else f"{text(low)} to {text(high)}"
        screen.items([result.goal, f"at {result.variable} = {text(x)}"], " ", "bold")
        if result.level:
            screen.items([f"{100 * result.level:g}% interval", reach], " ")
    if not result.solutions:
        screen.prose(f"No {result.variable} gives {result.goal}.", "bold")
