"""Reading a table by a plan, without the commands."""

import numpy as np

from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.dataset.plan import Plan
from fitcli.dataset.read import read
from fitcli.formula.resolve import resolve
from tests.support import spec_of


def opened(folder, text, **options):
    path = folder / "data.csv"
    path.write_text(text)
    return Table.open([str(path)], ReadOptions(**options))


def dataset_of(folder, text, **settings):
    """Each setting goes to whichever of the read options, the spec and the plan have such a field."""

    def those_of(kind):
        return {name: value for name, value in settings.items() if name in kind._fields}

    table = opened(folder, text, **those_of(ReadOptions))
    roles, formulas, _ = resolve(table.columns, [spec_of(**settings)], [None])
    return read(table, Plan(formulas, roles, **{"rows": True} | those_of(Plan)))


def field(dataset, pick):
    """Something of each batch, joined over all the rows."""
    return np.concatenate(list(dataset.rows(dataset.encodings[0]).each(pick)), axis=-1)


def design(dataset):
    """Each column of the design matrix by its name, in the data's own units."""
    encoding = dataset.encodings[0]
    to_working = encoding.basis(dataset.origins).of_groups(0).to_working.matrix().hi
    raw = to_working.T @ field(dataset, lambda batch: batch.x.full())
    return dict(zip(encoding.names, np.round(raw, 9).tolist(), strict=True))
