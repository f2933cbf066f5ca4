"""Text to an expression, by precedence climbing. A column's name wins over the syntax, and nothing is run as code."""

import math
import re
from datetime import UTC, datetime, timedelta
from functools import reduce
from itertools import islice

from fitcli import limits
from fitcli.data.columns import Column, Columns, why_not_numeric
from fitcli.errors import FitError, UsageError, listed, quote
from fitcli.formula import calendar
from fitcli.formula.column_choice import find_column, holds_truths, usable
from fitcli.formula.expression import (
    BINDING,
    CALENDAR,
    COMPARISONS,
    FUNCTIONS,
    LOGIC,
    ROW,
    Expression,
    call,
    column,
    number,
)

# Where a name may end: at a sign or a bracket, or around one of the words of logic.
_MARK = r"""[-+*/^(),:~<>=!&|`'"]|(?<![^\s)])(?:(?i:and|or|not))(?![^\s(])"""
_MOST_MARKS_IN_A_NAME = 24
_SHOWN_AROUND_A_FAULT = 30  # characters on each side


class Scanner:
    """A place in the text. A column's name may hold any character, so there is no fixed list of tokens."""

    def __init__(self, text: str, columns: Columns) -> None:
        self.text, self.columns, self.at = text, columns, 0
        self._marks = re.compile(_MARK)
        headings = "".join(column.heading + "".join(column.aliases) for column in columns.all)
        # A hyphen may be typed for a name's space or underscore.
        self._letters = columns.letters | set(headings) | {"-"}

    def peek(self, *signs: str) -> str | None:
        """The first of some signs or words that comes next."""
        while self.text[self.at : self.at + 1].isspace():
            self.at += 1
        for sign in signs:
            after = self.text[self.at + len(sign) : self.at + len(sign) + 1]
            is_inside_a_word = sign.isalpha() and (after.isalnum() or after in ("_", "."))
            if self.text.startswith(sign, self.at) and not is_inside_a_word:
                return sign
        return None

    def take(self, *signs: str) -> str | None:
        """As `peek`, but moves past it."""
        sign = self.peek(*signs)
        self.at += len(sign or "")
        return sign

    def expect(self, sign: str) -> None:
        if not self.take(sign):
            raise self.fault(f"expected {quote(sign)}")

    def match(self, pattern: str) -> re.Match[str] | None:
        """Takes the pattern, if it comes next."""
        self.peek()
        found = re.compile(pattern).match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    @property
    def is_done(self) -> bool:
        self.peek()
        return self.at == len(self.text)

    def word(self) -> str:
        """Takes all up to the next mark."""
        self.peek()
        mark = self._marks.search(self.text, self.at)
        start, self.at = self.at, mark.start() if mark else len(self.text)
        return self.text[start : self.at].strip()

    def _ends(self) -> list[int]:
        """Where a name that starts here could end, the furthest first."""
        ends = []
        for mark in islice(self._marks.finditer(self.text, self.at), _MOST_MARKS_IN_A_NAME):
            if mark[0] != "(":  # that would be a call, as in log(x) beside a column named log
                ends.append(mark.start())
            if not mark[0].isalpha() and mark[0] not in self._letters:
                return ends[::-1]
        return [len(self.text), *ends[::-1]]

    def column(self, exactly: bool = False) -> Column | None:
        """Takes the longest name of a column that starts here."""
        self.peek()
        loose = None  # a-b may mean the column a_b, but not where a is a column too
        for end in self._ends():
            spelled = self.text[self.at : end].rstrip()
            if exactly and spelled not in self.columns.positions:
                continue
            if (found := self.columns.named(spelled)) is None:
                continue
            if self._marks.findall(spelled) == self._marks.findall(found.name):
                self.at += len(spelled)
                return usable(found, self.columns.source)
            loose = loose or (found, len(spelled))
        if loose is None:
            return None
        self.at += loose[1]
        return usable(loose[0], self.columns.source)

    def fault(self, problem: str, hint: str = "", at: int | None = None) -> UsageError:
        """An error that quotes the text, with a marker at the place."""
        at = self.at if at is None else at
        start, end = max(at - _SHOWN_AROUND_A_FAULT, 0), at + _SHOWN_AROUND_A_FAULT
        before = ("..." if start else "") + self.text[start:at]
        after = self.text[at:end] + ("..." if end < len(self.text) else "")
        shown = " ".join(f"{before}[HERE]{after}".split())
        return UsageError(f'{problem} at [HERE] in "{shown}"', hint)


NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])"
_SIGNS = ("<=", ">=", "==", "!=", "&&", "||", "<", ">", "=", "&", "|", "+", "-", "*", "/", "and", "or", "AND", "OR")
_SYNONYMS = {"=": "==", "&": "and", "&&": "and", "AND": "and", "|": "or", "||": "or", "OR": "or"}
_SYNONYMS |= {"ln": "log", "arctan": "atan", "arcsin": "asin", "arccos": "acos", "pmin": "min", "pmax": "max"}
_OF_SEVERAL = {"min": "min(u, v)", "max": "max(u, v)", "voigt": "voigt(x, sigma, gamma)"}  # how each is called
_DATE_HINT = "write it as '2026-02-01' or '2026-02-01 13:30'"
_DAY = timedelta(days=1)
_LARGEST_EXACT_INTEGER = 2**53  # in a double
_LONG_WHOLE_NUMBER = re.compile(r"-?[0-9]{16,}")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
TIME_KINDS = ("date", "duration")
_OTHER_WAYS = {  # to write what other programs have a function for
    "offset": "give an offset with --offset",
    "pow": "a power is written x^b",
    "ifelse": "a comparison is 0 or 1, so write (x > 0)*u + (x <= 0)*v",
    "bs": "ns(x, df) is a natural cubic spline",
    "ns": "ns(x, df) is a whole term, and can't go inside arithmetic",
    "cbind": "give several targets as -y a,b, or counts of successes with --trials",
    "relevel": "choose a baseline with cat(g, base=LEVEL)",
}


class ArithmeticParser(Scanner):
    """Every name is a column, but for pi and row."""

    def __init__(self, text: str, columns: Columns) -> None:
        super().__init__(text, columns)
        self._depth = 0

    def whole(self) -> Expression:
        """Takes all the text as one expression."""
        expression = self.expression()
        self.finish()
        return expression

    def finish(self) -> None:
        """Refuses any text that is left."""
        if self.peek(")"):
            raise self.fault("a bracket closes that was never opened")
        if self.peek("in", "IN", "%in%", "between", "BETWEEN"):
            raise self.fault("expected an operator", "write g == 'a' or g == 'b' for a set, and 1 < x < 2 for a range")
        if not self.is_done:
            raise self.fault("expected an operator", "a product is written with *, and an odd name in `backticks`")

    def expression(self, least: int = 0) -> Expression:
        """Takes operators for as long as they bind at least so tightly."""
        left = self._signed()
        while sign := self.peek(*_SIGNS):
            op, at = _SYNONYMS.get(sign, sign), self.at
            if BINDING[op] < least:
                break
            self.take(sign)
            if op in COMPARISONS:
                left = self._comparison(op, left, at)
            elif op == "-" and self.kind_of(left) == "date" and (date := self._date()):
                left = self._within_size_limit(call("-", left, date), at)
            else:
                left = self.joined(op, left, self.expression(BINDING[op] + 1), at=at)
        return left

    def joined(self, op: str, *args: Expression, at: int) -> Expression:
        """An operator or a function applied to arguments of the right kinds. An error points `at` that place."""
        if op in LOGIC:
            args = tuple(map(self.as_condition, args))
        for arg in args:
            if op in LOGIC and not arg.is_condition:
                raise self.fault(f"{quote(op)} needs a comparison, not {quote(arg.label)},", "as in x > 0", at)
            self.check_numeric(arg, at)
        return self._within_size_limit(call(op, *args), at)

    def as_condition(self, node: Expression) -> Expression:
        """A column of true and false is a condition in itself."""
        if node.op == "column" and holds_truths(self.columns[node.name]):
            return call("==", node, number(1) if self.kind_of(node) == "number" else Expression("quoted", name="true"))
        return node

    def _within_size_limit(self, node: Expression, at: int) -> Expression:
        if sum(1 for _ in node.nodes()) > limits.EXPRESSION_SIZE:
            raise self.fault(f"the expression passes the limit of {limits.EXPRESSION_SIZE} parts", at=at)
        return node

    def check_numeric(self, node: Expression, at: int) -> None:
        if node.op == "quoted":
            raise self.fault("text in quotes can only be compared with a column", "a name goes in `backticks`", at)
        if self.kind_of(node) == "text":
            raise why_not_numeric(self.columns[node.name], self.columns.source)

    def kind_of(self, node: Expression) -> str | None:
        return self.columns[node.name].kind if node.op == "column" else None

    def enter(self) -> None:
        """Goes one level deeper, within a limit that keeps the recursion from overflowing."""
        self._depth += 1
        if self._depth > limits.EXPRESSION_DEPTH:
            raise self.fault(f"the expression is nested more than {limits.EXPRESSION_DEPTH} deep")

    def leave(self) -> None:
        self._depth -= 1

    def _date(self) -> Expression | None:
        """Takes a date in quotes, if that comes next."""
        at = self.at
        if bare := self.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}"):  # or it would be three subtractions
            raise self.fault("a date must be in quotes", f"as in '{bare[0]}'", at)
        if (quoted := self.match(r"""(['"])(.*?)\1""")) is None:
            return None
        if (days := _date_in_days(quoted[2])) is None:
            raise self.fault(f"{quote(quoted[2])} is not a date", _DATE_HINT, at)
        return Expression("quoted", (number(days),), name=quoted[2])

    def _comparison(self, op: str, left: Expression, at: int) -> Expression:
        right = self._compared_with(left)
        node = self._compared(op, left, right, at)
        if (sign := self.peek("<=", ">=", "<", ">")) and op not in ("==", "!="):  # 0 < x < 5
            at = self.at
            self.take(sign)
            node = call("and", node, self._compared(sign, right, self._compared_with(right), at))
        if self.peek(*COMPARISONS, "="):
            raise self.fault("one comparison follows another", "join them with and")
        return self._within_size_limit(node, at)

    def _compared(self, op: str, left: Expression, right: Expression, at: int) -> Expression:
        """The comparison, with any quoted text on its right. That is a level, a date or a duration, as the left is."""
        if left.op == "quoted" or not left.columns:
            op, left, right = _MIRRORED[op], right, left
        kind = self.kind_of(left)
        if op in ("==", "!=") and kind == "number":
            right = self._with_every_digit(left, right, at)
        if right.op != "quoted":
            if kind == "date" and not right.columns:  # 2026-02-01 would be the number 2023
                raise self.fault("a date must be in quotes", f"as in {left.text} {op} '2026-02-01'", at)
            return self.joined(op, left, right, at=at)
        value: float | None
        if left.op in CALENDAR:
            value = calendar.value_of(left.op, right.name)
            hint = f"choose from {listed(calendar.LEVELS[left.op].values(), 12)}"
        elif kind == "duration":
            value, hint = _length_in_days(right.name), "write it as '1:30' or '1:30:00', from the hours"
        elif kind == "date" or (left.args and any(self.kind_of(node) == "date" for node in left.nodes())):
            value, hint = _date_in_days(right.name), _DATE_HINT
        elif kind is not None and op in ("==", "!="):
            return call(op, left, right)
        elif kind == "text" and self.columns[left.name].levels is not None:
            raise why_not_numeric(self.columns[left.name], self.columns.source)
        else:
            raise self.fault("a level can only be compared with a column, by == or !=", "numbers take no quotes", at)
        if value is None:
            raise self.fault(f"{quote(right.name)} can't be a value of {left.label}", hint, at)
        return call(op, left, Expression("quoted", (number(value),), name=right.name))

    def _with_every_digit(self, left: Expression, right: Expression, at: int) -> Expression:
        """A long identifier as text, since as a double it would equal its neighbours too."""
        if right.op == "column" and any(map(_LONG_WHOLE_NUMBER.fullmatch, self.columns[left.name].cells)):
            raise self.fault(f"{left.text} holds numbers too long to compare exactly with another column", at=at)
        if right.op != "number" or abs(right.value) < _LARGEST_EXACT_INTEGER:
            return right
        spelled = (found for found in _LONG_WHOLE_NUMBER.findall(self.text, 0, self.at) if float(found) == right.value)
        return next((Expression("quoted", name=digits) for digits in reversed(list(spelled))), right)

    def _compared_with(self, left: Expression) -> Expression:
        """After a comparison 10 is a number, even beside a column of that name."""
        if literal := self.match(NUMBER + r"(?=\s*(?:$|[)&|<>]|(?i:and|or)\b))"):
            is_level = self.kind_of(left) == "text"
            return Expression("quoted", name=literal[0]) if is_level else self._number(literal[0])
        if truth := self.match(r"(?i)(?:(true)|false)\b"):
            return Expression("quoted", name=truth[0]) if self.kind_of(left) == "text" else number(bool(truth[1]))
        if self.kind_of(left) == "text" and not self.peek("'", '"'):
            raise self.fault("expected a level in quotes", f"as in {left.text} == 'LEVEL'")
        return self.expression(BINDING["+"])

    def _signed(self, is_exponent: bool = False) -> Expression:
        """A power, after any signs."""
        self.enter()
        at = self.at
        if name := self._named(is_exponent):
            node = self._raised(name)
        elif self.take("not", "NOT", "!"):
            node = self.joined("not", self.expression(BINDING["not"]), at=at)
        elif sign := self.take("-", "+"):
            node = self._signed(is_exponent)
            if sign == "-":
                node = number(-node.value) if node.op == "number" else self.joined("neg", node, at=at)
        else:
            node = self._raised(self._primary())
        self.leave()
        return node

    def _raised(self, base: Expression) -> Expression:
        """The base, to the power of any exponent that follows."""
        at = self.at
        return self.joined("^", base, self._signed(is_exponent=True), at=at) if self.take("^", "**") else base

    def _named(self, is_exponent: bool) -> Expression | None:
        """A column, unless its name is a number that more likely means the number: one digit, or an exponent."""
        self.peek()
        start = self.at
        if (found := self.column()) is None:
            return None
        end, self.at = self.at, start
        is_numeral = self.match(NUMBER) is not None and self.at >= end
        if is_numeral and (is_exponent or end - start == 1 or self.at > end):
            self.at = start
            return None
        self.at = end
        return column(found.name)

    def _primary(self) -> Expression:
        """Takes a bracket, a quoted text, a number, a call or a name."""
        self.peek()
        at = self.at
        if self.take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if quoted := self.match(r"""(?s)([`'"])(.*?)\1"""):
            if quoted[1] == "`":
                return column(find_column(quoted[2], self.columns).name)
            return Expression("quoted", name=quoted[2])
        if self.peek("`", "'", '"'):
            raise self.fault("a quote is never closed")
        if literal := self.match(NUMBER):
            return self._number(literal[0])
        if function := self.match(r"([^\W\d]\w*)\s*\("):
            return self._called(function[1], at)
        return self._other_name()

    def _number(self, text: str) -> Expression:
        if math.isinf(float(text)):
            raise self.fault("a number is too large", at=self.at - len(text))
        return number(float(text))

    def _called(self, spelled: str, at: int) -> Expression:
        name = _SYNONYMS.get(spelled.lower(), spelled.lower())
        if name in _OF_SEVERAL:
            return self._called_with_several(name, at)
        if name not in FUNCTIONS and name not in CALENDAR and spelled != "I":
            raise self._unknown_function(spelled, at)
        inner = self.expression()
        self.expect(")")
        if spelled == "I":
            self.check_numeric(inner, at)
            return inner
        if name in CALENDAR and not any(self.kind_of(node) in (*TIME_KINDS, "empty") for node in inner.nodes()):
            raise self.fault(f"{name}() needs a column of dates", "if it holds dates, give the --date-format", at)
        return self.joined(name, inner, at=at)

    def _called_with_several(self, name: str, at: int) -> Expression:
        args = [self.expression()]
        while self.take(","):
            args.append(self.expression())
        self.expect(")")
        if name == "voigt" and len(args) == 3:
            return self.joined(name, *args, at=at)
        if name == "voigt" or len(args) == 1:
            raise self.fault(f"expected {_OF_SEVERAL[name]}", "a function works on each row, not down a column", at)
        return reduce(lambda left, right: self.joined(name, left, right, at=at), args)

    def _unknown_function(self, spelled: str, at: int) -> FitError:
        import difflib

        hint = f"the functions are {listed([*FUNCTIONS, *_OF_SEVERAL, *CALENDAR], 30)}; a product is written with *"
        if spelled in _OTHER_WAYS:
            hint = _OTHER_WAYS[spelled]
        elif near := difflib.get_close_matches(
            self.text[at : at + 200].partition(")")[0] + ")", self.columns.positions
        ):
            hint = f"did you mean {' or '.join(map(quote, near))}?"
        return self.fault(f"there is no function or column {quote(spelled)}", hint, at)

    def _other_name(self) -> Expression:
        """Takes a name that is no known column: pi, row, a column that starts late, or else a mistake."""
        at, word = self.at, self.word()
        if word == "pi":
            return number(math.pi)
        if word == "row":
            return ROW
        if not word:
            raise self.fault("expected a name or a number", at=at)
        first = word.split()[0]
        if first != word and self.columns.named(first):
            self.at = at + len(first)
            self.finish()
        return column(find_column(word, self.columns).name)


def parse_condition(text: str, columns: Columns) -> Expression:
    """For --where."""
    parser = ArithmeticParser(text, columns)
    condition = parser.as_condition(parser.whole())
    if not condition.is_condition or not condition.columns:
        raise UsageError(f"--where needs a comparison of a column, not {quote(text)}", "as in x > 0 and city == 'Oslo'")
    return condition


def _date_in_days(text: str) -> float | None:
    """From 1970-01-01 in UTC; None unless the text is an ISO date."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)) / _DAY


def _length_in_days(text: str) -> float | None:
    parts = re.fullmatch(r"(-?)([0-9]{1,9}):([0-5][0-9])(?::([0-5][0-9](?:\.[0-9]+)?))?", text.strip())
    if parts is None:
        return None
    days = timedelta(hours=int(parts[2]), minutes=int(parts[3]), seconds=float(parts[4] or 0)) / _DAY
    return -days if parts[1] else days
