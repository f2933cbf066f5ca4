"""Whether the numbers of a labelled row are a statistic of the rows next to it, to the digits printed."""

from itertools import pairwise

import numpy as np

from fitcli.arrays import Array

ROUNDING = 1e-12  # relative, of arithmetic in doubles
_MOST_LEVELS = 4  # of nested subtotals


def matching_numbers(statistic: str, claimed: Array, errors: Array, data: Array, places: Array) -> Array:
    """For each labelled row, how many of its numbers are the statistic of its group; 0 unless most are.

    `claimed` has those rows' numbers, `errors` their rounding, and `places` the number of rows of `data` above each.
    A group ends at the labelled row, or for a sum or a mean it may start there, as in a pivot table.
    """
    hits = _under_groups(statistic, claimed, errors, data, places)
    if statistic in ("sum", "mean", "sum or mean"):
        from_below = _under_groups(statistic, claimed[::-1], errors[::-1], data[::-1], len(data) - places[::-1])
        hits = np.maximum(hits, from_below[::-1])
    return hits


def _under_groups(statistic: str, claimed: Array, errors: Array, data: Array, places: Array) -> Array:
    """A group starts after the last such row. Where two stand together, the second sums up a larger group."""
    hits = np.zeros(len(places), int)
    levels = np.arange(len(places)) - places.searchsorted(places)
    for level in range(_MOST_LEVELS):
        rows = np.flatnonzero((levels == level) & (places > 0))
        if len(rows):
            bounds = np.append(0, places[rows])
            hits[rows] = _hits(statistic, claimed[rows], errors[rows], data[: bounds[-1]], bounds)
    return hits


def _hits(statistic: str, claimed: Array, errors: Array, data: Array, bounds: Array) -> Array:
    """Group i is data[bounds[i]:bounds[i + 1]]. Each statistic has a row for each group, and the data's columns."""
    starts, sizes = bounds[:-1], np.diff(bounds)
    count = np.add.reduceat(~np.isnan(data), starts, dtype=int)
    total = np.add.reduceat(np.nan_to_num(data), starts)
    low, high = np.fmin.reduceat(data, starts), np.fmax.reduceat(data, starts)
    with np.errstate(all="ignore"):  # a group may have one value in a column, or none
        mean = total / count
        squares = np.add.reduceat(np.nan_to_num(data - np.repeat(mean, sizes, axis=0)) ** 2, starts)
        variances = [squares / (count - 1), squares / count]
        expected = {
            "sum": [total],
            "mean": [mean],
            "sum or mean": [total, mean],
            "min": [low],
            "max": [high],
            "count": [count],
            "variance": variances,
            "sd": [np.sqrt(variance) for variance in variances],
            "sem": [np.sqrt(variance / count) for variance in variances],
            "median": [_medians(data, bounds)] if statistic == "median" else [],
        }.get(statistic, [])
    tolerance = (sum_error(errors, count) if statistic == "sum" else errors) + ROUNDING * count * np.fmax(-low, high)
    agree = np.zeros(claimed.shape, bool)
    for values in expected:
        agree |= abs(claimed - values) <= tolerance
    # A number that all the group shares, such as its year, says nothing either way.
    is_telling = ~np.isnan(claimed) & ~((low == claimed) & (high == claimed) & (count > 1))
    hits, misses = (agree & is_telling).sum(axis=1), (~agree & is_telling).sum(axis=1)
    # A total may have a rate or an average beside each sum.
    return np.where(hits >= misses if statistic == "sum" else hits > misses, hits, 0)


def sum_error(errors: Array, count: Array) -> Array:
    """A sum with decimals may be that of its terms before they were rounded, whose errors add up as √count."""
    return np.where(errors < 0.5, errors * (1 + np.sqrt(count)), errors)


def _medians(data: Array, bounds: Array) -> Array:
    medians = []
    for start, stop in pairwise(bounds):
        group = np.sort(data[start:stop], axis=0)  # with NaN last
        count, columns = (~np.isnan(group)).sum(axis=0), np.arange(data.shape[1])
        medians.append((group[(count - 1) // 2, columns] + group[count // 2, columns]) / 2)
    return np.array(medians)
