"""What the columns that are not features are for."""

from typing import Literal, NamedTuple

from fitcli.formula.expression import Expression
from fitcli.formula.terms import Term

TargetKind = Literal["number", "count", "two classes", "many classes"]


class Roles(NamedTuple):
    target: Term | None = None  # a category, where it holds classes
    weights: Term | None = None
    weights_are_sigmas: bool = False
    offset: Term | None = None
    trials: Term | None = None
    by: str | None = None
    cluster: str | None = None
    where: Expression | None = None

    @property
    def columns(self) -> set[str]:
        """Those that have a role. One that is only in the condition may still be a feature, so it is not here."""
        terms = (self.target, self.weights, self.offset, self.trials)
        names = {name for term in terms if term for name in term.columns}
        return names | {name for name in (self.by, self.cluster) if name}
