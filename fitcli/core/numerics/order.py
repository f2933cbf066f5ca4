"""Exact quantiles of a value of each row. A sample brackets each one, and only the values inside are kept."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.core.numerics.matrix import Batch, Rows
from fitcli.core.numerics.random_numbers import evenly_scattered

FEW_ROWS = 50_000  # these are simply sorted
_MARGIN = 4.0  # standard errors of the sample's quantile, on each side of it
_SAME_WEIGHT = 1e-15  # as a share of the total: ten weights of 0.1 must split as evenly as ten of 1


class _Weighted(NamedTuple):
    values: Array
    weights: Array

    @classmethod
    def in_order(cls, parts: Sequence["_Weighted"]) -> "_Weighted":
        values, weights = (np.concatenate(field) for field in zip(*parts, strict=True))
        order = np.argsort(values)
        return cls(values[order], weights[order])


def quantiles(rows: Rows, values: Callable[[Batch], Array], shares: Sequence[float], weighted: bool) -> list[float]:
    """Unweighted, R's default quantile. Weighted, the first value at which the running weight reaches the share,
    or midway to the next where it does so exactly. `values` is also called on parts of a batch.
    """

    def read(batch: Batch) -> _Weighted:
        weights = batch.weights if weighted else batch.roles.get("frequency")
        return _Weighted(values(batch), np.ones(len(batch.y)) if weights is None else weights)

    def of_all_rows() -> list[float]:
        everything = _Weighted.in_order(list(rows.each(read)))
        return [_quantile(everything, share, weighted) for share in shares]

    def inside(brackets: list[tuple[float, float]]) -> list[float]:
        parts = zip(*rows.each(lambda batch: _narrowed(read(batch), brackets)), strict=True)
        return [_quantile(_Weighted.in_order(part), share, weighted) for part, share in zip(parts, shares, strict=True)]

    if rows.size <= FEW_ROWS:
        return of_all_rows()
    rate = rows.size ** (-1 / 3)  # makes the sample about as large as what a bracket holds
    sample = _Weighted.in_order(list(rows.each(lambda batch: read(_sampled(batch, rate)))))
    effective_size = 1 / np.square(sample.weights / sample.weights.sum()).sum()
    margin = _MARGIN * 0.5 / math.sqrt(effective_size)
    while margin < 1:
        found = inside([_bracket(sample, share, margin) for share in shares])
        if all(map(math.isfinite, found)):
            return found
        margin *= 4
    return of_all_rows()


def _sampled(batch: Batch, rate: float) -> Batch:
    picks = evenly_scattered(np.arange(math.ceil(len(batch.y) * rate))) * len(batch.y)
    return batch.take(np.sort(picks.astype(np.intp)))


def _bracket(sample: _Weighted, share: float, margin: float) -> tuple[float, float]:
    """The sample's quantiles at share ± margin, between which that of all the rows should lie."""
    running = np.cumsum(sample.weights)
    first, last = np.searchsorted(running / running[-1], [share - margin, share + margin])
    low = sample.values[first] if first > 0 else -math.inf
    high = sample.values[last] if last < len(running) else math.inf
    return low, high


def _narrowed(part: _Weighted, brackets: list[tuple[float, float]]) -> list[_Weighted]:
    """For each bracket, the values inside it. Those on an end become one, and those beyond it one at infinity."""
    narrowed = []
    for low, high in brackets:
        is_below, is_above = part.values < low, part.values > high
        near = np.flatnonzero(~(is_below | is_above))
        values, weights = part.values[near], part.weights[near]
        is_low = values == low
        is_high = (values == high) & ~is_low
        is_inside = ~(is_low | is_high)
        merged = [part.weights * is_below, weights[is_low], weights[is_high], part.weights * is_above]
        values = np.append(values[is_inside], [-math.inf, low, high, math.inf])
        weights = np.append(weights[is_inside], [group.sum() for group in merged])
        narrowed.append(_Weighted(values[weights > 0], weights[weights > 0]))
    return narrowed


def _quantile(ordered: _Weighted, share: float, weighted: bool) -> float:
    """The quantile of values in order, as `quantiles` defines it."""
    running = np.cumsum(ordered.weights, dtype=np.longdouble)
    total = running[-1]
    if weighted:
        first = np.searchsorted(running, total * (share - _SAME_WEIGHT))
        second = np.searchsorted(running, total * (share + _SAME_WEIGHT))
        fraction = 0.5
    else:
        rank, fraction = divmod((float(total) - 1) * share, 1)
        first, second = np.searchsorted(running, [rank + 1, rank + 2])
    low, high = (float(ordered.values[min(int(at), len(running) - 1)]) for at in (first, second))
    if fraction == 0 or low == high:
        return low
    return (1 - fraction) * low + fraction * high
