"""On dates and time stamps the named exponential counts x from the first, or its `a` would overflow."""

import numpy as np

from fitcli.data.cells.dates import value_text
from fitcli.fitting.curves.named import curve_name
from fitcli.fitting.setup import CurveSetup, Design
from fitcli.formula.expression import Expression, call, column, number

_STAMP_RATIO = 100  # an x that starts this many spans from 0 is a time stamp
_LEAST_UNIX_TIME = 1e8  # and so is one that starts after 1973, in seconds


def with_origin(setup: CurveSetup, design: Design) -> tuple[Expression, str | None]:
    """The expression to fit, and a notice if it has changed."""
    expression, dataset = setup.expression, design.dataset
    name = expression.columns[0]
    if curve_name(setup.text) != "exponential" or call("neg", column(name)) not in expression.nodes():
        return expression, None
    first, last = dataset.ranges[name]
    is_date = name in dataset.dates
    if not (is_date or first > _STAMP_RATIO * (last - first) > 0 or first > max(_LEAST_UNIX_TIME, last - first)):
        return expression, None
    origin = f"its first value, {value_text(first, 'date') if is_date else f'{first:.15g}'}"
    if dataset.groups and design.rows:
        first = float(min(design.rows.each(lambda batch: batch.x.dense.min(initial=np.inf))))
        origin = "its first value in each group"
    notice = f"{name} counts {'days ' if is_date else ''}from {origin}, so a is the exponential's size there"
    return expression.substitute({column(name): call("-", column(name), number(first))}), notice
