"""A place in the text of an expression. A column's name may hold any character, so there is no fixed list of tokens."""

import re
from itertools import islice

from fitcli.data.columns import Column, Columns
from fitcli.errors import UsageError, quote
from fitcli.formula.lookup import usable

# Where a name may end: at a sign or a bracket, or around one of the words of logic.
_MARK = r"""[-+*/^(),:~<>=!&|`'"]|(?<![^\s)])(?:(?i:and|or|not))(?![^\s(])"""
_MOST_MARKS_IN_A_NAME = 24
_SHOWN_AROUND_A_FAULT = 30  # characters on each side


class Scanner:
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
