"""Double-double arithmetic: each number is the unevaluated sum of two doubles, good to about 32 digits."""

from typing import Any

import numpy as np

from fitcli.arrays import Array, over_rows

_SPLITTER = 2.0**27 + 1  # cuts a double's 53 bits into halves whose products are exact (Dekker)
_SLAB = 1 << 15  # numbers of a matrix whose slices fit the cache
_SHORT_SUM, _FEW_PRODUCTS = 3, 64  # within either, multiplying out is less work than slicing


def _two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """The rounded sum, and exactly what the rounding lost (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def _halves(a: Array) -> tuple[Array, Array]:
    """a = high + low, each of 26 bits, so that their products are exact."""
    scaled = _SPLITTER * a
    high = scaled - (scaled - a)
    return high, a - high


def _renormalised(high: Array, low: Array) -> "DoubleDouble":
    """The same sum, with the low part under half a unit in the last place of the high one."""
    total = high + low
    return DoubleDouble(total, low - (total - high))


class DoubleDouble:
    """An array of numbers hi + lo, where hi is the nearest double. It indexes and broadcasts as numpy's do."""

    __slots__ = ("hi", "lo")
    __array_ufunc__ = None  # so that numpy leaves `array + DoubleDouble` to this class

    def __init__(self, hi: Any, lo: Any = None) -> None:
        self.hi: Array = np.asarray(hi, float)
        self.lo: Array = np.zeros(self.hi.shape) if lo is None else np.asarray(lo)

    @classmethod
    def zeros(cls, shape: tuple[int, ...]) -> "DoubleDouble":
        return cls(np.zeros(shape))

    @classmethod
    def stack(cls, parts: list["DoubleDouble"]) -> "DoubleDouble":
        return cls(np.stack([part.hi for part in parts]), np.stack([part.lo for part in parts]))

    @classmethod
    def joined(cls, parts: list["DoubleDouble"]) -> "DoubleDouble":
        """Along the last axis."""
        return cls(np.concatenate([part.hi for part in parts], -1), np.concatenate([part.lo for part in parts], -1))

    def broadcast_to(self, shape: tuple[int, ...]) -> "DoubleDouble":
        return DoubleDouble(np.broadcast_to(self.hi, shape), np.broadcast_to(self.lo, shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.hi.shape)

    def swapaxes(self, first: int, second: int) -> "DoubleDouble":
        return DoubleDouble(self.hi.swapaxes(first, second), self.lo.swapaxes(first, second))

    @property
    def mT(self) -> "DoubleDouble":
        return self.swapaxes(-1, -2)

    def copy(self) -> "DoubleDouble":
        return DoubleDouble(self.hi.copy(), self.lo.copy())

    def __getitem__(self, index: Any) -> "DoubleDouble":
        return DoubleDouble(self.hi[index], self.lo[index])

    def submatrix(self, positions: Array) -> "DoubleDouble":
        """The rows and the columns at some positions. Taking one and then the other is quicker than `np.ix_`."""
        return DoubleDouble(*(part.take(positions, -2).take(positions, -1) for part in (self.hi, self.lo)))

    def __setitem__(self, index: Any, value: "Operand") -> None:
        if isinstance(value, DoubleDouble):
            self.hi[index], self.lo[index] = value.hi, value.lo
        else:
            self.hi[index], self.lo[index] = value, 0

    def __neg__(self) -> "DoubleDouble":
        return DoubleDouble(-self.hi, -self.lo)

    def __add__(self, other: "Operand") -> "DoubleDouble":
        if isinstance(other, DoubleDouble):
            total, error = _two_sum(self.hi, other.hi)
            return _renormalised(total, error + (self.lo + other.lo))
        total, error = _two_sum(self.hi, np.asarray(other))
        return _renormalised(total, error + self.lo)

    def __sub__(self, other: "Operand") -> "DoubleDouble":
        return self + -other

    def __mul__(self, other: "Operand") -> "DoubleDouble":
        factor = other.hi if isinstance(other, DoubleDouble) else np.asarray(other, float)
        product = self.hi * factor
        (a, b), (c, d) = _halves(self.hi), _halves(factor)
        error = ((a * c - product) + a * d + b * c) + b * d + self.lo * factor
        if isinstance(other, DoubleDouble):
            error = error + self.hi * other.lo
        return _renormalised(product, error)

    def __truediv__(self, other: "DoubleDouble") -> "DoubleDouble":
        first = self.hi / other.hi
        return _renormalised(first, (self - other * first).hi / other.hi)

    def scaled(self, exact_factor: Any) -> "DoubleDouble":
        """Times powers of two, zeros or ones, which round nothing."""
        return DoubleDouble(self.hi * exact_factor, self.lo * exact_factor)

    def where(self, kept: Any) -> "DoubleDouble":
        """Zero elsewhere, and never -0. NaN stays, so that an overflow is not taken for a zero."""
        return DoubleDouble(self.hi * kept + 0.0, self.lo * kept)

    def sqrt(self) -> "DoubleDouble":
        root = np.sqrt(self.hi)
        left = (self - DoubleDouble(root) * root).hi
        return _renormalised(root, left / np.where(root > 0, 2 * root, 1))

    def sum(self, axis: int) -> "DoubleDouble":
        """By pairs, so that each step adds whole arrays."""
        terms = DoubleDouble(np.moveaxis(self.hi, axis, 0), np.moveaxis(self.lo, axis, 0))
        while (count := terms.shape[0]) > 1:
            half = count // 2
            paired = terms[:half] + terms[half : 2 * half]
            if count % 2:
                paired[:1] = paired[:1] + terms[-1:]
            terms = paired
        return terms[0] if count else DoubleDouble.zeros(terms.shape[1:])

    def __matmul__(self, other: "DoubleDouble") -> "DoubleDouble":
        if self.shape[-1] <= _SHORT_SUM or self.hi.size * other.shape[-1] <= _FEW_PRODUCTS:
            return (self[..., None] * other[..., None, :, :]).sum(-2)
        # Each row of `other` is brought to size 1, so that slices cut by size lose no small factor of a large term.
        largest = np.abs(other.hi).max(axis=-1, keepdims=True, initial=0)
        unit = power_of_two(largest)
        a, a_rest = _slices(self.scaled(np.where(largest > 0, unit, 0).mT))
        b, b_rest = ([part.mT for part in parts] for parts in _slices(other.scaled(1 / unit).mT))
        # Products of slices i and j are exact. Those with i + j > 2 are so small that they may be rounded.
        rounded = a[0] @ b_rest[3] + a[1] @ b_rest[2] + a[2] @ b_rest[1] + a_rest[3] @ b_rest[0]
        total = DoubleDouble(rounded)
        for i, j in ((2, 0), (1, 1), (0, 2), (1, 0), (0, 1), (0, 0)):
            total = total + a[i] @ b[j]
        return total

    def times(self, vector: "DoubleDouble") -> "DoubleDouble":
        """The matrix times a vector, over any leading axes."""
        *leading, rows, width = self.shape
        step = max(_SLAB // (width or 1), 1)
        if rows <= step:
            return (self @ vector[..., None])[..., 0]
        result = DoubleDouble.zeros((*np.broadcast_shapes(leading, vector.shape[:-1]), rows))
        for start in range(0, rows, step):
            result[..., start : start + step] = self[..., start : start + step, :].times(vector)
        return result

    def gram(self) -> "DoubleDouble":
        """`self @ self.mT`, in which symmetry saves a third of the products."""

        def by(left: Array, right: Array) -> Array:
            return over_rows(left, right.mT)

        (a, b, c), rest = _slices(self)
        rounded = by(a, rest[3]) + by(b, rest[2]) + by(rest[2], rest[2]) / 2
        half = DoubleDouble(rounded) + by(a, c) + by(a, b)
        return half + half.mT + by(b, b) + by(a, a)


Operand = DoubleDouble | Array | float


def power_of_two(size: Array) -> Array:
    """The next power of two above each size, and 1 for zero."""
    return np.asarray(np.ldexp(1.0, np.frexp(size)[1]))


def _slices(matrix: DoubleDouble) -> tuple[list[Array], list[Array]]:
    """Three slices of each row, and what is left after none, one, two and three of them.

    A slice has so few bits that BLAS forms sums of its products without rounding (Ozaki's scheme).
    """
    bits = (53 - max(matrix.shape[-1] - 1, 1).bit_length()) // 2
    largest = np.maximum(matrix.hi.max(axis=-1, keepdims=True), -matrix.hi.min(axis=-1, keepdims=True))
    # Adding 1.5 · 2⁵² u and taking it away again rounds to a multiple of u.
    rounder = 1.5 * 2.0**52 * power_of_two(largest)
    parts, rests, left = [], [matrix.hi], matrix.hi
    for _ in range(3):
        rounder = rounder * 2.0**-bits
        part = left + rounder
        part -= rounder
        left = left - part
        parts.append(part)
        rests.append(left)
    for rest in rests[1:]:
        rest += matrix.lo
    return parts, rests
