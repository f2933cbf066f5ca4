"""What some models need from each block: which columns to read, and which values to derive from them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fitcli import limits
from fitcli.arrays import Array, Strip, as_index
from fitcli.core.numerics.double_double import DoubleDouble
from fitcli.data.blocks import BadCells, Block, Places
from fitcli.data.cells.labels import Labels
from fitcli.data.table import Table
from fitcli.errors import DataError
from fitcli.formula import calendar
from fitcli.formula.expression import ROW, Expression, call, column
from fitcli.formula.levels import joined_labels
from fitcli.formula.terms import Factor, Formula, Roles, Term, Variable, variable_of


class Monomial(NamedTuple):
    """A product of powers of variables. If it is `centred`, each variable is measured from its origin."""

    powers: tuple[tuple[int, int], ...]  # (row of the values, power), sorted
    centred: bool

    @property
    def is_linear(self) -> bool:
        return len(self.powers) == 1 and self.powers[0][1] == 1

    @property
    def degree(self) -> int:
        return sum(power for _, power in self.powers)


ONE = Monomial((), False)


class WorkingColumns:
    """The numeric columns that are summed and solved for: monomials, centred where the model allows."""

    def __init__(self, monomials: list[Monomial], remainder_rows: Mapping[int, int]) -> None:
        """The first must be ONE. A time stamp's row has a remainder row: the digits that one double can't hold."""
        self.monomials, self.remainder_rows = monomials, remainder_rows
        self.positions = {monomial: position for position, monomial in enumerate(monomials)}
        linear = self._linear = {monomial: at for monomial, at in self.positions.items() if monomial.is_linear}
        self._linear_at = as_index(list(linear.values()))
        self._linear_rows = as_index([monomial.powers[0][0] for monomial in linear])
        self._linear_centred = np.array([monomial.centred for monomial in linear], bool)
        rows = {at: monomial.powers[0][0] for monomial, at in linear.items()}
        self._linear_remainders = {at: remainder_rows[row] for at, row in rows.items() if row in remainder_rows}
        self._products = {monomial: at for monomial, at in self.positions.items() if monomial.degree > 1}

    def only(self, monomials: set[Monomial]) -> "WorkingColumns":
        if len(monomials) == len(self.monomials):
            return self
        return WorkingColumns([monomial for monomial in self.monomials if monomial in monomials], self.remainder_rows)

    def joined(self, values: Strip, origin: Array) -> Array:
        """`rounded`, for rows that share one origin."""
        columns = np.empty((len(self.monomials), values.length))
        for part, start, end in zip(values.parts, values.bounds, values.bounds[1:], strict=False):
            self.rounded(part, origin, columns[:, start:end])
        return columns

    def rounded(self, values: Array, origin: Array, out: Array | None = None) -> Array:
        """`values` is (variables, ..., rows), and `origin` broadcasts against it."""
        columns = np.empty((len(self.monomials), *values.shape[1:])) if out is None else out
        if isinstance(self._linear_at, slice):
            np.subtract(values[self._linear_rows], self._linear_origin(origin), out=columns[self._linear_at])
        else:
            columns[self._linear_at] = values[self._linear_rows] - self._linear_origin(origin)
        self._fill(columns, values, origin)
        return columns

    def exact(self, values: Array, origin: Array) -> DoubleDouble:
        """As `rounded`, in double-double."""
        columns = DoubleDouble.zeros((len(self.monomials), *values.shape[1:]))
        columns[self._linear_at] = DoubleDouble(values[self._linear_rows]) - self._linear_origin(origin)
        self._fill(columns, DoubleDouble(values), origin)
        return columns

    def _linear_origin(self, origin: Array) -> Array:
        return np.asarray((origin[self._linear_rows].T * self._linear_centred).T)

    def _fill(self, columns: Any, values: Any, origin: Array) -> None:
        """In the arithmetic of whichever type `columns` has."""
        columns[0] = 1.0
        for at, row in self._linear_remainders.items():  # only after centring is there room for them
            columns[at] = columns[at] + values[row]
        known = {monomial: columns[at] for monomial, at in self._linear.items()} if self._products else {}
        for monomial, at in self._products.items():
            columns[at] = self._value(monomial, known, values, origin)
            known[monomial] = columns[at]  # a view, which frees the product

    def _value(self, monomial: Monomial, known: dict[Monomial, Any], values: Any, origin: Array) -> Any:
        """Each product is a lower one times a variable. `known` gains those that are computed on the way."""
        if monomial in known:
            return known[monomial]
        *others, (row, power) = monomial.powers
        if monomial.is_linear:
            value = values[row] - origin[row] if monomial.centred else values[row]
            known[monomial] = value + values[self.remainder_rows[row]] if row in self.remainder_rows else value
        else:
            parts = (*others, (row, power - 1)) if power > 1 else tuple(others), ((row, 1),)
            lower, variable = (self._value(Monomial(part, monomial.centred), known, values, origin) for part in parts)
            known[monomial] = lower * variable
        return known[monomial]


_TRUTHS = {0: "false", 1: "true"}


def _remainder(name: str) -> Expression:
    return column(f"\0remainder of {name}")  # no table has a NUL in a column's name


def _with_exact_differences(term: Term, times: Collection[str]) -> Term:
    """In end - start the leading digits cancel, which makes room for the time stamps' remainders."""

    def exact(node: Expression) -> Expression:
        result = Expression(node.op, tuple(map(exact, node.args)), node.value, node.name)
        if node.op == "-":
            for sign, arg in zip("+-", node.args, strict=True):
                if arg.op == "column" and arg.name in times:
                    result = call(sign, result, _remainder(arg.name))
        return result

    return Term(tuple(Factor(variable_of(exact(variable.expression)), power) for variable, power in term.factors))


def level_truth(test: Expression, labels: Labels) -> Array:
    """Of g == 'a' or g != 'a': 1, 0, or NaN where the label is missing."""
    matches = labels.equal_to(test.args[1].name)
    return matches if test.op == "==" else 1 - matches


class Recipe:
    """A block's values are its numeric columns, the derived terms, the remainders of time stamps, and the weights.

    Its codes are those of the categories, and then those of each role that labels the rows.
    """

    def __init__(
        self, formulas: Sequence[Formula], roles: Roles, times: Collection[str] = (), subtracts_offset: bool = False
    ) -> None:
        """`times` are the columns that may have remainders. The offset may be taken from the cross-products' y."""
        self.roles = roles
        self.is_wide = any(formula.is_wide for formula in formulas)
        self.has_classes = "target" in roles and bool(roles.target.categories)
        factors = dict.fromkeys(factor for formula in formulas for term in formula.terms for factor in term.factors)
        self.variables = list(dict.fromkeys(variable for variable, power in factors if power))
        categories = [variable for variable, power in factors if not power]
        self.level_tests = list(dict.fromkeys(test for variable, _ in factors for test in variable.level_tests))
        categories = list(dict.fromkeys(categories + [Variable(test.args[0].name) for test in self.level_tests]))
        self.category_variables = sorted(categories, key=lambda variable: variable.derivation is not None)
        self.categories = [variable.name for variable in self.category_variables]
        if "target" in roles:
            self.level_tests += roles.target.level_tests
        self._lay_out_labels()
        self._lay_out_values(times, subtracts_offset)

        self._monomials: dict[Formula, list[Monomial]] = {}
        self.target = ONE  # a stand-in, where the target is no number
        if self._summed_y_row is not None:
            # Only an intercept can take up the origin of y, and the formulas share their cross-products.
            self.target = Monomial(((self._summed_y_row, 1),), all(formula.intercept for formula in formulas))
        monomials = [monomial for formula in formulas for monomial in self.monomials(formula)]
        self.working = WorkingColumns(list(dict.fromkeys([ONE, *monomials, self.target])), self._remainder_rows)

    def _lay_out_labels(self) -> None:
        self.coded = list(self.category_variables)
        self.code_rows: dict[str, list[int]] = {}  # for each role that labels the rows
        labelling = dict(self.roles)
        if "target" in self.roles:  # as status is read for the target status == 'late'
            labelling["tested"] = Term.of_categories(*self.roles.target.tested_columns)
        for role, term in labelling.items():
            if term.categories:
                self.code_rows[role] = [len(self.coded) + place for place in range(len(term.factors))]
                self.coded += [factor.variable for factor in term.factors]
        self.class_row, self.group_row = (self.code_rows.get(role, [None])[0] for role in ("target", "by"))
        if len(self.code_rows.get("by", ())) > 1:
            self.group_row = len(self.coded)  # one more row of codes, for the combination
        self.labels = [variable.name for variable in self.coded if not variable.derivation]  # columns to read as text
        self._derived_labels = {row: variable for row, variable in enumerate(self.coded) if variable.derivation}

    def _lay_out_values(self, times: Collection[str], subtracts_offset: bool) -> None:
        roles = self.roles
        numeric = roles.without(*self.code_rows, "weights", "sigma", "where")
        target = y = summed_y = numeric.get("target")
        if target and "trials" in roles:
            y = summed_y = Term.plain(variable_of(call("/", target.expression, roles["trials"].expression)))
        elif target and "offset" in roles and subtracts_offset:
            summed_y = Term.plain(variable_of(call("-", target.expression, roles["offset"].expression)))
        needed = [Term.plain(variable) for variable in (*self.variables, *self._derived_labels.values())]
        needed += filter(None, [target, *numeric.values(), y, summed_y])
        read = [*needed, roles.weights] if roles.weights else needed
        self.numbers = list(dict.fromkeys(name for term in read for name in term.columns))
        self._derived = list(dict.fromkeys(term for term in needed if not term.is_column))
        self.terms = [*(Term.plain(Variable(name)) for name in self.numbers), *self._derived]
        self.rows = {term: row for row, term in enumerate(self.terms)}
        self.counts_rows = any(ROW in term.expression.nodes() for term in read if not term.is_column)
        self.value_rows = {role: self.rows[term] for role, term in numeric.items()}  # for each role that is a number
        self.y_row, self._summed_y_row = (None if term is None else self.rows[term] for term in (y, summed_y))
        time_rows = [row for row, name in enumerate(self.numbers) if name in times]
        self._remainder_rows = {row: len(self.terms) + place for place, row in enumerate(time_rows)}
        self._input_rows = {name: row for row, name in enumerate(self.numbers)}
        self._input_rows |= {_remainder(self.numbers[row]).name: at for row, at in self._remainder_rows.items()}
        self._computed = [_with_exact_differences(term, times) for term in self._derived]
        self.height = len(self.terms) + len(time_rows)  # the number of rows of values
        self.weights_row = None
        if roles.weights or "trials" in roles or "frequency" in roles:
            self.weights_row, self.height = self.height, self.height + 1
        kept = {**self.value_rows, "target": self.y_row, "weights": self.weights_row}
        self.kept_rows = {role: row for role, row in kept.items() if row is not None}  # what a batch has beside X

    @property
    def required(self) -> list[str]:
        """The columns that a table must have. It need not have one for the row's number."""
        return [name for name in (*self.numbers, *self.labels) if not (self.counts_rows and name == ROW.name)]

    def row_of(self, variable: Variable) -> int:
        return self.rows[Term.plain(variable)]

    def monomials(self, formula: Formula) -> list[Monomial]:
        """The numeric part of each term."""
        if formula not in self._monomials:
            self._monomials[formula] = list(map(self._monomial, formula.terms, formula.centred()))
        return self._monomials[formula]

    def _monomial(self, term: Term, centred: bool) -> Monomial:
        powers = sorted((self.row_of(variable), power) for variable, power in term.numeric)
        return Monomial(tuple(powers), centred) if powers else ONE

    def values(
        self, numbers: Array, remainders: Mapping[int, Array] | None = None, labels: Sequence[Labels] = ()
    ) -> Array:
        """NaN or infinite where a term is undefined. `remainders` are for some rows of `numbers`.

        `labels` start with those of `self.labels`. Only a test of a level needs them.
        """
        if self.height == len(self.numbers):
            return numbers
        values = np.empty((self.height, numbers.shape[1]))
        values[: len(numbers)] = numbers
        truths = {
            test.text: level_truth(test, labels[self.labels.index(test.args[0].name)]) for test in self.level_tests
        }

        def values_of(name: str) -> Array:
            return np.asarray(truths[name] if name in truths else values[self._input_rows[name]])

        for row, remainder_row in self._remainder_rows.items():
            values[remainder_row] = remainders.get(row, 0.0) if remainders else 0.0
        for row, term in enumerate(self._computed, len(numbers)):
            values[row] = term.evaluate(values_of)
        if self.weights_row is not None:
            values[self.weights_row] = values[self.value_rows["trials"]] if "trials" in self.roles else 1.0
        if "frequency" in self.roles:
            values[self.weights_row] *= values[self.value_rows["frequency"]]
        if self.roles.weights:
            given = self.roles.weights.evaluate(values_of)
            weights = given**-2.0 if "sigma" in self.roles else given
            values[self.weights_row] *= np.where((given < 0) | np.isinf(given), np.nan, weights)
        return values

    def all_labels(self, read: list[Labels], values: Array) -> list[Labels]:
        """One for each row of codes: those that were read, and those that the calendar or a condition gives."""
        labels = list(read)
        for row, variable in self._derived_labels.items():
            names = _TRUTHS if variable.expression.is_condition else calendar.LEVELS[variable.expression.op]
            levels = [names.get(value) for value in range(max(names) + 2)]  # the last stands for a missing value
            codes = np.nan_to_num(values[self.row_of(variable)], nan=len(levels) - 1)
            labels.insert(row, Labels(codes.astype(np.int32), levels))
        if self.group_row == len(self.coded):
            labels.append(joined_labels([labels[row] for row in self.code_rows["by"]]))
        return labels

    def undefined(self, values: Array, among: Array | bool, places: Places, skip: bool) -> Array:
        """The rows where a derived value is undefined. Unless they are to be skipped, the first is an error."""
        bad = ~np.isfinite(values[len(self.numbers) :]) & among
        rows = np.asarray(bad.any(axis=0))
        if skip or not rows.any():
            return rows
        row = int(rows.argmax())
        which = int(bad[:, row].argmax())
        term = self._derived[which] if which < len(self._derived) else self.roles.weights
        assert term is not None
        cells = " and ".join(f"{name} is {values[self._input_rows[name], row]:g}" for name in term.columns)
        if which < len(self._derived):
            problem = f"{term.label()} has no finite value where {cells}"
        elif "sigma" in self.roles:
            problem = f"--sigma {term.label()} must be above zero and finite, but {cells}"
        else:
            problem = f"the weight {term.label()} can't be negative or infinite, but {cells}"
        raise DataError(f"{places.of(row)}: {problem}", "correct the cell, change the term, or pass --skip-bad-rows")

    def check_magnitudes(self, low: Array, high: Array, source: str) -> None:
        """Refuse a column whose squares would overflow or vanish. Sizes here are powers of ten."""
        weight = 0.0 if self.weights_row is None else np.log10(high[self.weights_row]) / 2
        largest = np.log10(np.maximum(np.abs(low), np.abs(high))).tolist()
        spans = np.log10(high - low).tolist()
        limit = np.log10(limits.MAGNITUDE)
        for powers, centred in self.working.monomials:
            big = sum(power * largest[row] for row, power in powers)
            small = sum(power * spans[row] for row, power in powers) if centred else big
            is_too_large = max(big, big + weight) > limit
            is_too_small = -np.inf < min(small, small + weight) < -limit  # a column of zeros does no harm
            if is_too_large or is_too_small:
                parts = (self.terms[row].label() + (f"^{power}" if power > 1 else "") for row, power in powers)
                raise DataError(
                    f"{source}: {':'.join(parts) or 'the weight'} is too {'large' if is_too_large else 'small'} to "
                    f"square in floating point; sizes must lie between {1 / limits.MAGNITUDE:g} and "
                    f"{limits.MAGNITUDE:g}",
                    "change its units",
                )


Result = TypeVar("Result")


def scan(
    table: Table, numbers: Sequence[str], labels: Sequence[str], work: Callable[[Block], Result], **options: Any
) -> Iterator[Result]:
    """As `Table.scan`, but `numbers` may name "row" though the table has no such column."""
    if ROW.name not in numbers or table.columns.named(ROW.name):
        return table.scan(numbers, labels, work, **options)
    others = [name for name in numbers if name != ROW.name]
    blocks = table.scan(others, labels, lambda block: block, **options)
    return map(work, _numbered(blocks, numbers.index(ROW.name), table.copies))


def _numbered(blocks: Iterator[Block], slot: int, copies: int) -> Iterator[Block]:
    """A blank row has no number, so that it changes nothing whether it is kept, as in predict, or not."""
    count = 0
    for block in blocks:
        is_row = ~block.blank() if block.blank else np.ones(block.numbers.shape[1], bool)
        yield _with_column(block, slot, np.where(is_row, np.ceil((count + np.cumsum(is_row)) / copies), np.nan))
        count += int(is_row.sum())


def _with_column(block: Block, slot: int, values: Array) -> Block:
    bad_cells = None
    if bad := block.bad_cells:
        mask = np.insert(bad.mask, slot, False, axis=0)
        bad_cells = BadCells(mask, lambda at, row: bad.error(at if at < slot else at - 1, row))
    return block._replace(
        numbers=np.insert(block.numbers, slot, values, axis=0),
        low=np.insert(block.low, slot, values.min(initial=np.inf)),
        high=np.insert(block.high, slot, values.max(initial=-np.inf)),
        remainders={at if at < slot else at + 1: rest for at, rest in block.remainders.items()},
        bad_cells=bad_cells,
    )
