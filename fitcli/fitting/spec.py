"""What a command is asked for."""

from typing import NamedTuple

from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import UsageError, listed, quote
from fitcli.progress import Progress, unwatched


class Input(NamedTuple):
    paths: tuple[str, ...]
    options: ReadOptions = ReadOptions()
    progress: Progress = unwatched

    def open(self) -> Table:
        return Table.open(self.paths, self.options, self.progress)


class ModelRequest(NamedTuple):
    target: str | None = None
    features: tuple[str, ...] = ()
    degree: int = 1
    intercept: bool = True
    family: str = "linear"
    loss: str = "squared"
    l2: float = 0.0
    positive: str | None = None
    weights: str | None = None
    sigma: str | None = None


class Method(NamedTuple):
    """How to find the minimum. What is None is chosen to suit the problem."""

    name: str | None = None
    alpha: float | None = None
    iters: int | None = None
    scale: bool = True
    init: str | None = None
    momentum: float = 0.0
    batch_size: int | None = None
    seed: int = 0


def parameter_index(text: str, names: list[str], has_intercept: bool) -> int:
    """By a term's name, or as theta1 or θ1, which is the first term with or without an intercept."""
    wanted = text.strip().strip("`")
    for same in (str, lambda name: "".join(name.casefold().split())):
        matches = [index for index, name in enumerate(names) if same(name) == same(wanted)]
        if len(matches) == 1:
            return matches[0]
    number = wanted.lower().removeprefix("theta").removeprefix("θ").lstrip("_")
    if number != wanted and number.isdecimal() and len(number) < 9:
        index = int(number) - (not has_intercept)
        if 0 <= index < len(names):
            return index
    known = (f"{parameter_name(index, has_intercept)} ({name})" for index, name in enumerate(names))
    raise UsageError(f"the model has no parameter {quote(text)}", f"it has {listed(known)}")


def parameter_name(index: int, has_intercept: bool) -> str:
    return f"theta{index + (not has_intercept)}"


def finite_number(text: str, option: str) -> float:
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        value = float("nan")
    if value - value != 0:
        raise UsageError(f"{option} needs a finite number, not {quote(text.strip())}")
    return value


def assignments(text: str, option: str, names: list[str], has_intercept: bool) -> dict[int, float]:
    """NAME=VALUE,NAME=VALUE, where a name may itself hold commas."""
    values, name = {}, ""
    for piece in text.split(","):
        head, equals, value = piece.rpartition("=")
        if not equals:
            name += piece + ","
            continue
        index, name = parameter_index(name + head, names, has_intercept), ""
        if index in values:
            raise UsageError(f"{option} gives {names[index]} twice")
        values[index] = finite_number(value, option)
    if name:
        raise UsageError(f"{option} takes NAME=VALUE, not {quote(text)}")
    return values


def parse_theta(text: str, option: str, names: list[str], has_intercept: bool) -> list[float]:
    """A value for every parameter, in order or by name."""
    if "=" in text:
        values = assignments(text, option, names, has_intercept)
    else:
        values = dict(enumerate(finite_number(piece, option) for piece in text.split(",")))
    if len(values) != len(names):
        raise UsageError(
            f"{option} {text} has {len(values)} of the model's {len(names)} parameters"
            if len(values) < len(names)
            else f"{option} {text} has {len(values)} values, but the model takes {len(names)}",
            f"give one for each of {listed(names)}",
        )
    return [values[index] for index in range(len(names))]
