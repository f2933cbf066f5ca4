"""What is to be kept from the one read. It is all decided before the first row."""

from collections.abc import Sequence
from typing import NamedTuple

from fitcli.formula.terms import Formula, Roles, TargetKind, Variable


class Learned(NamedTuple):
    """What an encoding took from its data, with which other rows can be encoded in the same way."""

    levels: dict[str, list[str]]
    origins: dict[Variable, float]
    classes: tuple[str, ...] | None


class Plan(NamedTuple):
    """Which models a read is for, and what they need kept."""

    formulas: Sequence[Formula]  # one for each model; they may repeat
    roles: Roles
    gram: bool = True  # the cross-products, unless there are too many terms
    rows: bool = False
    places: bool = False  # the rows, each with its file and line
    sample: bool = False  # some rows to plot
    folds: int = 0
    time: str | None = None  # the date by which the folds are spans of time, with one more span before them
    span_starts: Sequence[float] = ()  # of all the spans but the first, once the read has found them
    seed: int = 0
    target_kind: TargetKind = "number"
    positive: str | None = None
    like: Learned | None = None  # the levels and origins of an earlier read, for rows that must be encoded alike
    group_ranges: bool = False
    run: bool = False  # the last rows of each group, to test for serial correlation
    writes_out: bool = False  # each row is repeated as --frequency says, where a weight would not do
    few_passes: bool = False  # the rows will be passed over only once or twice, so they need not stay in memory
    notices: Sequence[str] = ()  # about how the formulas and roles were chosen
