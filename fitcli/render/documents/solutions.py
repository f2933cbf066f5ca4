"""The solutions of --inverse as JSON or CSV."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from fitcli.data.cells.dates import value_text
from fitcli.render.documents.formats import csv_rows, json_document
from fitcli.render.documents.results import notices_key

if TYPE_CHECKING:
    from fitcli.predict.inverse import InverseResult


def _rows(result: "InverseResult", names: list[str]) -> Iterator[tuple[Any, ...]]:
    def cells(name: str) -> list[Any]:
        values, kind = result.columns[name].tolist(), result.kinds[name]
        if kind in ("date", "duration"):
            return [value_text(value, kind) if math.isfinite(value) else None for value in values]
        return list(values)

    return zip(*map(cells, names), strict=True)


def inverse_json(result: "InverseResult") -> Iterator[bytes]:
    names = list(result.columns)
    ungrouped = {"group": None} if "row" in names else {}
    solutions = [dict(zip(names, row, strict=True)) | ungrouped for row in _rows(result, names)]
    return json_document(
        {"variable": result.variable, "solutions": solutions, **notices_key(result.notices, result.failure)}
    )


def inverse_csv(result: "InverseResult", verbatim: bool) -> Iterator[bytes]:
    names = list(result.columns) if result.asked is None else ["x", "low", "high"]
    return csv_rows([names, *_rows(result, names)], verbatim or result.asked is not None)
