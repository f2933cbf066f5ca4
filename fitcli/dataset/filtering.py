"""--where: whether a condition holds on each row of a block."""

from collections.abc import Mapping

from fitcli.arrays import Array
from fitcli.data.cells.labels import Labels
from fitcli.errors import quote
from fitcli.formula.expression import Expression, column


def _is_level_test(node: Expression) -> bool:
    return node.is_condition and node.args[-1].op == "quoted" and not node.args[-1].args


class RowFilter:
    def __init__(self, condition: Expression) -> None:
        self._tests = list(dict.fromkeys(filter(_is_level_test, condition.nodes())))
        # Each test of a level is worked out first, and then stands in the condition as a column would.
        self._condition = condition.substitute({test: column(test.text) for test in self._tests})
        stand_ins = {test.text for test in self._tests}
        self.numbers = [name for name in self._condition.columns if name not in stand_ins]
        self.labels = list(dict.fromkeys(test.args[0].name for test in self._tests))
        self._matched: set[Expression] = set()

    def truth(self, numbers: Mapping[str, Array], labels: Mapping[str, Labels]) -> Array:
        """1 where the condition holds, 0 where it fails, and NaN where a missing value leaves it open."""
        values = dict(numbers)
        for test in self._tests:
            values[test.text] = self._level_truth(test, labels[test.args[0].name])
        return self._condition.evaluate(values)

    def _level_truth(self, test: Expression, labels: Labels) -> Array:
        matches = labels.equal_to(test.args[1].name)
        if (matches == 1).any():
            self._matched.add(test)
        return matches if test.op == "==" else 1 - matches

    def notices(self) -> list[str]:
        """A level that no row has is most likely misspelled."""
        unmatched = (test.args for test in self._tests if test not in self._matched)
        return [f"--where names {quote(level.name)}, but {name.name} has no such value" for name, level in unmatched]
