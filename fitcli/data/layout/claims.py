"""How strongly a row's numbers say that it holds some statistic of other rows."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from fitcli.data.cells.numbers import first_mark, read_quantity
from fitcli.data.layout.rows import Row, Shape

_SAMPLING_ERRORS = 5  # standard errors by which a sample's mean may miss the table's
_SAMPLING_FACTOR = 2.0  # by which its other statistics may
_FAR_OUT = 1.5  # in widths of the range
_DOMINANT = 0.25  # of a sample's sum
_FINEST = 1e-12  # of a number: its later digits depend on the order in which a sum was added
FEW_ROWS = 3  # under fewer, much happens by chance
ROUNDED_ROWS = 5e-3  # a summary may come from rows that had more digits than are shown
_MOST_COLUMNS = 12
_TELLING_COLUMNS = 3  # more would count twice what related columns say
_MISS_BITS = 6  # against a row of which some columns plainly hold something else
_LARGEST = 1e150  # whose square is finite


class Group(NamedTuple):
    rows: list[Row]  # all of them, or a sample that ends with the last
    size: float  # infinite where it is not known

    @property
    def is_sample(self) -> bool:
        return self.size != len(self.rows)


class Claim(NamedTuple):
    """One cell, and the numbers of a group in its column."""

    value: float
    last_place: float
    above: list[float]
    size: float  # of the group, without the rows that have no number
    is_finer: bool  # it has two more decimals than any of them, as a computed number may

    @property
    def is_sample(self) -> bool:
        return self.size != len(self.above)

    @property
    def is_ordered(self) -> bool:
        return self.above[0] != self.above[-1] and sorted(self.above) in (self.above, self.above[::-1])

    @property
    def is_far_out(self) -> bool:
        low, high = min(self.above), max(self.above)
        return not low - _FAR_OUT * (high - low) <= self.value <= high + _FAR_OUT * (high - low)

    @property
    def outweighs_group(self) -> bool:
        count = self.size if self.size < math.inf else len(self.above)
        return abs(self.value) >= (1 - ROUNDED_ROWS) * abs(math.fsum(self.above)) / len(self.above) * count

    @property
    def is_sample_of_skewed(self) -> bool:
        """Whether one number makes up so much of a sample that the rows outside it could add up to anything."""
        return self.is_sample and self.size < math.inf and max(map(abs, self.above)) > _DOMINANT * abs(sum(self.above))

    @property
    def is_usual(self) -> bool:
        """Whether it repeats a value, carries on a series as 3 does after 0, 1 and 2, or a sample can't tell."""
        if self.is_sample:
            return not self.is_far_out or (self.size == math.inf and self.is_ordered)
        steps = [abs(later - earlier) for earlier, later in pairwise([*self.above, self.value])]
        is_next = self._replace(above=[*self.above, self.value]).is_ordered and steps[-1] <= 1.5 * max(steps[:-1])
        return is_next or self.value in self.above

    def surprise(self, statistic: str, slack: float) -> float | None:
        """If the cell holds the statistic, -log2 of the chance that a row of data would."""
        count = len(self.above)
        mean = math.fsum(self.above) / count
        sd = math.dist(self.above, [mean] * count) / math.sqrt(count - 1)
        low, high = self._limits(statistic, mean, sd, slack)
        if not low - 0.51 * self.last_place <= self.value <= high + 0.51 * self.last_place:
            return None
        if statistic == "sum" and self.is_sample:  # a skewed sample allows almost any sum
            low, high = sorted((self.value / _SAMPLING_FACTOR, self.value * _SAMPLING_FACTOR))
        # Among 10, 20 and 40, a match is no closer than the 10 that they are all multiples of.
        multiples = (round(value / self.last_place) for value in (self.value, *self.above))
        step = self.last_place * max(math.gcd(*multiples), 1)
        low, high = low - step / 2, high + step / 2
        # Under heavy (Cauchy) tails, or by the share of the rows themselves if that is more.
        chance = (math.atan2(high - mean, sd) - math.atan2(low - mean, sd)) / math.pi
        share = (sum(low <= value <= high for value in self.above) - 1) / count
        if statistic in ("min", "max") and self.is_ordered:  # in a sorted table, every tie with a neighbour is one
            share = max(share, 1 - len(set(self.above)) / count)
        return -math.log2(max(chance, share, 2**-52)) if sd else 0

    def _limits(self, statistic: str, mean: float, sd: float, slack: float) -> tuple[float, float]:
        """Where the statistic may lie, by any usual definition."""
        values, count = self.above, len(self.above)
        is_whole, middle = not self.is_sample, slice((count - 1) // 2, count // 2 + 1)
        if statistic in ("min", "max"):
            extreme = min(values) if statistic == "min" else max(values)
            if is_whole or (self.is_ordered and extreme == values[-1]):
                return extreme, extreme
            return (-math.inf, extreme) if statistic == "min" else (extreme, math.inf)
        mean_error = sd * (slack if is_whole else _SAMPLING_ERRORS / math.sqrt(count))
        if statistic in ("mean", "median"):
            centre = mean if statistic == "mean" else (sorted(values)[middle][0] + sorted(values)[middle][-1]) / 2
            return centre - mean_error, centre + mean_error
        if self.size == math.inf and statistic in ("sum", "count", "sem"):
            so_far = {"sum": mean * count, "count": count}.get(statistic, -math.inf)
            return (so_far if so_far > max(values) else math.inf), math.inf
        targets = {"sum": mean * self.size, "count": self.size, "sd": sd, "sem": sd / math.sqrt(self.size)}
        target = targets.get(statistic, sd**2)
        if is_whole and statistic not in ("sum", "count") and self.value < target * (1 - 0.25 / count):
            target *= (1 - 1 / count) ** (1 if statistic == "variance" else 0.5)  # the divisor may be n, not n - 1
        factor = 1 + slack if is_whole else _SAMPLING_FACTOR ** (2 if statistic == "variance" else 1)
        error = mean_error * self.size if statistic == "sum" and not is_whole else 0
        limits = (target / factor, target * factor, target - error, target + error)
        return min(limits), max(limits)


def evidence(claims: list[Claim], statistics: list[str], slack: float = 0) -> float:
    """In bits. Half of the columns must hold one of the statistics: all, for an extreme or under few rows.

    Without `slack` the row has no label, so its usual values say nothing.
    """
    held = []
    for claim in claims:
        if surprises := [bits for each in statistics if (bits := claim.surprise(each, slack)) is not None]:
            held.append(max(surprises) if slack or not claim.is_usual else 0)
    needs_all = statistics in (["min"], ["max"]) or all(len(claim.above) < FEW_ROWS for claim in claims)
    needs_all = needs_all or (not slack and len(claims) == 2)  # a spike in one column is no total
    if len(held) < (len(claims) if needs_all else len(claims) / 2):
        return 0
    is_whole = not any(claim.is_sample for claim in claims)
    is_doubtful = 2 * len(held) == len(claims) or (len(held) < len(claims) and is_whole)
    telling = sorted({round(bits, 6) for bits in held})[-_TELLING_COLUMNS:]  # a column and its multiple are one
    return sum(telling) - (_MISS_BITS if is_doubtful else 0)


def claims_of(row: Row, group: Group, shape: Shape) -> Iterator[Claim]:
    """One for each column in which the row, and at least two of the group, have numbers."""
    for at in shape.numeric[:_MOST_COLUMNS] if shape.has_width(row) else ():
        (value, *numbers), mark = column_numbers([row, *group.rows], at)
        above = [number for number in numbers if number is not None]
        if value is not None and len(above) > 1:
            exponent, decimals = re.search(r"\d[eE]([-+]?\d{1,2})\b", row.cells[at]), _decimals(row.cells[at], mark)
            yield Claim(
                value=value,
                last_place=max(
                    10.0 ** ((int(exponent[1]) if exponent else 0) - min(decimals, 20)), _FINEST * abs(value)
                ),
                above=above,
                size=group.size * len(above) / len(numbers),
                is_finer=all(_decimals(other.cells[at], mark) + 2 <= decimals for other in group.rows),
            )


def _decimals(cell: str, mark: str) -> int:
    fraction = cell.partition(mark)[2]
    return len(fraction) - len(fraction.lstrip("0123456789"))


def column_numbers(rows: Sequence[Row], at: int) -> tuple[list[float | None], str]:
    """The number in each row at some position, whatever its unit, and their decimal mark."""
    cells = [row.cells[at] if at < len(row.cells) and row.kinds[at] != "empty" else "" for row in rows]
    mark = (first_mark(cells[:20]) or ".") if "," in "".join(cells) else "."
    numbers: list[float | None]
    try:
        numbers = list(map(float, cells))
    except ValueError:
        numbers = [_read(cell, mark) for cell in cells]
    return [number if number is not None and abs(number) < _LARGEST else None for number in numbers], mark


@lru_cache(maxsize=4096)  # the same rows are read for several claims
def _read(cell: str, mark: str) -> float | None:
    return float(cell) if mark == "." and cell.replace(".", "", 1).isdecimal() else read_quantity(cell, mark)
