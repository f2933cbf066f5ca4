"""What is the same for every fit of one request."""

from typing import NamedTuple

from fitcli.core.families.family import Classes, Family, Loss
from fitcli.core.inference.covariance import Covariance
from fitcli.core.penalty import Penalty
from fitcli.dataset.dataset import Dataset
from fitcli.fitting.parameters import Parameters
from fitcli.fitting.problems.problem import Problem
from fitcli.fitting.spec import USUAL_LEVEL
from fitcli.formula.expression import Expression


class RowCount(NamedTuple):
    used: int
    dropped: int
    filtered: int

    @classmethod
    def of(cls, dataset: Dataset) -> "RowCount":
        return cls(dataset.tally.rows, dataset.tally.dropped, dataset.tally.filtered)


class Heading(NamedTuple):
    family: Family
    loss: Loss
    penalty: Penalty
    target: str
    parameters: Parameters
    terms: list[str]  # of one score; with many classes the parameters are these for each class but the first
    classes: Classes
    curve: Expression | None
    offset: str | None
    rows: RowCount
    covariance: Covariance | None = None
    level: float = USUAL_LEVEL

    @classmethod
    def of(cls, problem: Problem, covariance: Covariance | None = None, level: float = USUAL_LEVEL) -> "Heading":
        dataset = problem.design.dataset
        assert dataset.roles.target is not None
        return cls(
            family=problem.family,
            loss=problem.setup.loss,
            penalty=problem.penalty,
            target=dataset.roles.target.label(),
            parameters=problem.parameters,
            terms=problem.design.encoding.names if problem.has_terms else problem.names,
            classes=dataset.classes,
            curve=problem.expression,
            offset=dataset.roles.offset.label() if dataset.roles.offset else None,
            rows=RowCount.of(dataset),
            covariance=covariance,
            level=level,
        )

    @property
    def subject(self) -> str:
        """The left side of the equation."""
        return self.family.subject(self.target, self.classes)

    @property
    def parameter_classes(self) -> list[str] | None:
        """The class of each parameter, where each class has its own."""
        if self.family.has_one_predictor or not self.classes:
            return None
        return [name for name in self.classes[1:] for _ in self.terms]

    @property
    def parameter_terms(self) -> list[str]:
        return self.terms * (len(self.parameters.names) // len(self.terms))
