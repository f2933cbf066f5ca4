"""Reading a table without fitting it."""

from datetime import UTC, datetime
from pathlib import Path

from fitcli.data.options import ReadOptions
from fitcli.data.table import Table


def days(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp() / 86_400


def numbers(table, name):
    blocks = table.scan([name], [], lambda block: block.numbers[0].tolist())
    return [None if value != value else value for block in blocks for value in block]


def levels(table, name):
    blocks = table.scan([], [name], lambda block: [block.labels[0].levels[code] for code in block.labels[0].codes])
    return [level for block in blocks for level in block]


def echoed(table):
    """Each column's cells, as predict would write them out."""
    names = [column.name for column in table.columns.all]
    blocks = list(table.scan([], [], lambda block: block.echo.cells(), names, keeps_every_row=True))
    return {name: [c.decode() for block in blocks for c in block[at].to_pylist()] for at, name in enumerate(names)}


def opened(source, **options):
    return Table.open(source, ReadOptions(**options))


def written(cells, name="v", delimiter=";", path="data.csv"):
    """A file with a column of cells, and one of whole numbers."""
    Path(path).write_text("\n".join([f"{name}{delimiter}n", *(f"{cell}{delimiter}1" for cell in cells)]), "utf-8")
    return path
