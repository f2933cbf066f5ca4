"""Least-squares problems as the numerics take them, and their answers in fractions."""

import math
from fractions import Fraction
from functools import reduce
from itertools import product
from operator import add

import numpy as np

from fitcli.core.numerics.basis import Basis, ChangeOfBasis
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.core.numerics.gram import PLAIN_PAGE_ERROR, ExactRows, Gram, KeptRows
from fitcli.core.numerics.products import cross_products

fractions = np.vectorize(Fraction, otypes=[object])


def rounded(exact):
    high = exact.astype(float)
    return DoubleDouble(high, (exact - fractions(high)).astype(float))


def powers_up_to(degree, variables=1):
    every = (powers for powers in product(range(degree + 1), repeat=variables) if sum(powers) <= degree)
    return sorted(every, key=lambda powers: (sum(powers), [-power for power in powers]))


def linear(variables):
    return [(0,) * variables, *map(tuple, np.eye(variables, dtype=int).tolist())]


def middle(values):
    return np.sort(values, axis=-1)[..., values.shape[-1] // 2]


class Problem:
    """`terms` has the powers of the variables `x` in each term; the first is the intercept."""

    def __init__(self, x, y, terms, weights=None, l2=0.0):
        self.x, self.y = np.atleast_2d(np.asarray(x, float)), np.asarray(y, float)
        self.terms, self.weights = terms, weights
        self.ridge = np.array([0.0] + [l2] * (len(terms) - 1)) if l2 else None
        self.origins, self.y_origin = middle(self.x), middle(self.y)
        self.columns = DoubleDouble(np.ones((len(terms) + 2, len(y))))
        for position, powers in enumerate(terms, 1):
            for variable in np.repeat(np.arange(len(powers)), powers):
                centred = DoubleDouble(self.x[variable]) - self.origins[variable]
                self.columns[position] = self.columns[position] * centred
        self.columns[-1] = DoubleDouble(self.y) - self.y_origin

    def _change_of_basis(self, sign):
        def entry(lower, upper):
            parts = zip(lower, upper, fractions(sign * self.origins), strict=True)
            return math.prod(math.comb(k, j) * c ** (k - j) if j <= k else Fraction(0) for j, k, c in parts)

        top = max(map(sum, self.terms))
        rows = [position for position, powers in enumerate(self.terms) if sum(powers) < top]
        additions = [
            [entry(self.terms[row], upper) - (self.terms[row] == upper) for upper in self.terms] for row in rows
        ]
        return ChangeOfBasis(np.array(rows), rounded(np.array(additions)))

    @property
    def basis(self):
        degrees = np.array(self.terms).sum(axis=1)
        offsets = np.where(degrees == 1, np.array(self.terms) @ self.origins, 0)
        return Basis(self._change_of_basis(-1), self._change_of_basis(1), True, offsets, degrees)

    def _products(self, rows, exact):
        page = self.columns[1:, rows][None]  # the intercept is the column of ones
        weights = None if self.weights is None else self.weights[None, rows]
        products = cross_products(page.hi, weights, lambda cells, some: page[cells][..., some], exact)
        order = [0, *range(page.shape[1])]
        return products[:, order][:, :, order]

    def _kept(self, rows, cells):
        weights = None if self.weights is None else self.weights[rows]
        first = ExactRows(self.columns[:, rows], weights, cells[rows], len(cells[rows]) == len(cells))
        return KeptRows(lambda: first, np.arange(cells.max() + 1))

    def gram(self, page=None):
        """As from a small table, or from a large one that is read `page` rows at a time."""
        count, origin = len(self.y), np.array([self.y_origin])
        kept = self._kept(slice(page), np.zeros(count, int))
        if page is None:
            return Gram(None if count < len(self.terms) else self._products(slice(None), True), origin, 0.0, kept)
        pages = (self._products(slice(start, start + page), False) for start in range(0, count, page))
        return Gram(reduce(add, pages), origin, PLAIN_PAGE_ERROR, kept)

    def cell_grams(self, cells):
        each = [self._products(cells == cell, True)[0] for cell in range(cells.max() + 1)]
        return Gram(DoubleDouble.stack(each), np.full(len(each), self.y_origin), 0.0, self._kept(slice(None), cells))

    def exact_columns(self):
        x = fractions(self.x)
        return np.array([math.prod(row**power for row, power in zip(x, powers, strict=True)) for powers in self.terms])

    def exact(self, rows=slice(None), dropped=None):
        """θ, the squares with their penalty, and the diagonal of the inverse, for the terms that are not dropped."""
        used = np.ones(len(self.terms), bool) if dropped is None else ~dropped
        z = np.vstack([self.exact_columns()[used], fractions(self.y)])[:, rows]
        matrix = (z if self.weights is None else z * fractions(self.weights[rows])) @ z.T
        size = len(matrix) - 1
        if self.ridge is not None:
            matrix[range(size), range(size)] += fractions(self.ridge[used])
        for k in range(size):  # the sweep operator
            pivot, column = matrix[k, k], matrix[k].copy()
            matrix -= np.outer(column, column / pivot)
            matrix[k] = matrix[:, k] = column / pivot
            matrix[k, k] = -1 / pivot
        return matrix[-1, :-1], matrix[-1, -1], -np.diagonal(matrix)[:-1]
