"""The first page, kept beside the cross-products for the questions that those can't settle."""

import numpy as np

from fitcli.arrays import Strip
from fitcli.core.numerics.gram import ExactRows
from fitcli.dataset.pages import Page
from fitcli.formula.encoding import Encoding, Feature
from fitcli.formula.working import ONE

MOST_NUMBERS_OF_A_TABLE = 1 << 23  # in double-doubles, that is 128 MB
_MOST_NUMBERS_OF_A_PART = 1 << 18  # a part of a table only serves to check an answer


def shortened(page: Page, width: int) -> Page:
    """A whole table that is small enough at so many columns, or else its first rows."""
    if page.is_whole_table and page.values.length * width <= MOST_NUMBERS_OF_A_TABLE:
        return page._replace(columns=None)
    rows = np.arange(min(max(_MOST_NUMBERS_OF_A_PART // width, 1), page.values.length))
    return Page(
        start=0,
        values=Strip([page.values.columns(rows)]),
        codes=page.codes[:, rows],
        places=None,
        origins=page.origins,
        is_whole_table=False,
        cells=None if page.cells is None else page.cells[rows],
    )


def exact_rows(page: Page, encoding: Encoding) -> ExactRows:
    """[1 X y], with each level as a column of its own."""
    recipe = encoding.recipe
    page = shortened(page, len(encoding.features))
    values = page.values.whole()
    origin = page.origins.T if recipe.group_row is None else page.origins[page.cells].T
    features = [Feature(ONE), *encoding.features, Feature(recipe.target)]
    columns = recipe.working.exact(values, origin)[[recipe.working.positions[each.monomial] for each in features]]
    for position, feature in enumerate(features):
        for category, code in feature.levels:
            columns[position] = columns[position].scaled(page.codes[category] == code)
    return ExactRows(
        columns=columns,
        weights=None if recipe.weights_row is None else values[recipe.weights_row],
        cells=np.zeros(page.values.length, int) if page.cells is None else page.cells,
        is_whole_table=page.is_whole_table,
    )
