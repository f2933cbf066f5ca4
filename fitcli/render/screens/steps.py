"""The steps of descent in words: their table, and the heading of each frame of their animation."""

from collections.abc import Sequence

import numpy as np

from fitcli.commands.descents import StepTable
from fitcli.core.solvers.driver import History
from fitcli.fitting.summary import Heading
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import number, theta_symbol

_MOST_PARAMETERS = 12
_FRAME_DIGITS = 4


def parameter_labels(heading: Heading) -> list[str]:
    """A curve's parameters go by their own names, and those of terms by θ."""
    return heading.parameters.names if heading.curve else list(map(theta_symbol, heading.parameters.symbols))


def show_steps(screen: Screen, heading: Heading, table: StepTable) -> None:
    """Where columns must go, those of the last parameters do so first."""
    labels, free = parameter_labels(heading), np.flatnonzero(heading.parameters.is_free).tolist()
    shown = list(enumerate(free[:_MOST_PARAMETERS]))
    columns = [
        TableColumn("step", [f"{step:,}" for step in table.numbers.tolist()]),
        *(screen.numbers(labels[at], table.thetas[:, at], spare) for spare, at in shown),
        *(
            TableColumn(f"∂J/∂{labels[at]}", list(map(screen.brief, table.gradients[:, at])), spare=spare)
            if len(free) > 2
            else screen.numbers(f"∂J/∂{labels[at]}", table.gradients[:, at], spare)
            for spare, at in shown
        ),
        screen.numbers("J", table.costs),
    ]
    screen.gap()
    kept, remarks = (len(screen.table(columns)) - 2) // 2, []
    if kept < len(free) or len(table.numbers) <= table.numbers[-1]:
        remarks.append("--trace FILE writes θ and J in full")
    if table.is_standardised:
        remarks.append("with --no-scale, each step is −α times this gradient")
    screen.prose("; ".join(remarks), "dim")


def frame_heading(heading: Heading, runs: Sequence[History]) -> str:
    """The step that the runs have come to; and of a lone one, its α, its J and its line."""
    texts = [f"step {max(run.numbers[-1] for run in runs):,}"]
    if len(runs) > 1:
        return texts[0]
    (run,) = runs
    if run.alphas is not None:
        texts.append(f"α = {run.alphas[-1]:g}")
    texts.append(f"J = {number(run.costs[-1], _FRAME_DIGITS)}")
    lines = wording.labelled_equations(heading, {"": run.thetas[-1]}, lambda value, _: number(value, _FRAME_DIGITS))
    return ", ".join(texts) + "\n" + lines.splitlines()[-1]
