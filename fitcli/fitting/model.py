"""The saved model: plain JSON with a format version. docs/model-format.md describes each key."""

import json
import math
from typing import Any, NamedTuple

import numpy as np

from fitcli import __version__, limits
from fitcli.arrays import Array
from fitcli.core.families.losses import LOSSES
from fitcli.data.columns import Kind
from fitcli.errors import DataError
from fitcli.formula.formula import Formula, Roles
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import FUNCTIONS, Factor, Term, Variable
from fitcli.formula.transform import Transform

FORMAT = "fitcli model"
VERSION = 1


class Model(NamedTuple):
    family: str
    loss: str
    l2: float
    rows: int
    roles: Roles
    classes: tuple[str, str] | None
    transform: Transform
    estimates: Array  # θ; NaN for a redundant term
    point: Array  # the same in working coordinates, from which predictions come
    root: Array | None  # of the point's covariance
    freedom: float
    variance: float
    ranges: dict[str, tuple[float, float]]
    dates: frozenset[str]
    missing: tuple[str, ...]  # the --na of the fit, which holds for new data too

    @property
    def target(self) -> Term:
        assert self.roles.target is not None
        return self.roles.target

    @property
    def gives_own_units(self) -> bool:
        """Whether the target's transformation can be undone over its training range; y² can't be where y < 0."""
        if self.classes:
            return False
        ends = np.array(self.ranges[self.target.columns[0]])
        undone = self.target.undo(self.target.evaluate(lambda name: ends))
        return undone is not None and np.allclose(undone, ends, 1e-6, 1e-9 * np.abs(ends).max())

    def kinds(self) -> dict[str, Kind]:
        """How each column was read in training, which is how new data must be read."""
        terms = [*self.transform.formula.terms, *filter(None, [self.roles.target, self.roles.weights])]
        numeric = [factor.variable.column for term in terms for factor in term.numeric]
        return {name: "date" if name in self.dates else "number" for name in numeric}


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _variable_json(variable: Variable) -> dict[str, Any]:
    return {"column": variable.column} | ({"steps": list(variable.steps)} if variable.steps else {})


def _term_json(term: Term) -> list[dict[str, Any]]:
    return [
        _variable_json(factor.variable) | ({"category": True} if factor.is_category else {"power": factor.power})
        for factor in term.factors
    ]


def to_json(model: Model) -> str:
    transform, roles = model.transform, model.roles
    names = transform.encoding.names
    spread = (
        None
        if model.root is None
        else {"degrees_of_freedom": _number(model.freedom), "residual_variance": _number(model.variance)}
    )
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"fitcli {__version__}",
        "family": model.family,
        "loss": model.loss,
        "l2": model.l2,
        "rows": model.rows,
        "coefficients": [
            {"term": name, "estimate": _number(value)}
            for name, value in zip(names, model.estimates.tolist(), strict=True)
        ],
        "target": _term_json(model.target),
        "classes": model.classes and {"negative": model.classes[0], "positive": model.classes[1]},
        "weights": roles.weights and {"term": _term_json(roles.weights), "is_sigma": roles.weights_are_sigmas},
        "intercept": transform.formula.intercept,
        "terms": [_term_json(term) for term in transform.formula.terms],
        "levels": {name: levels.names for name, levels in transform.levels.items()},
        "dates": sorted(model.dates),
        "missing": model.missing,
        "ranges": model.ranges,
        "origins": [_variable_json(variable) | {"origin": origin} for variable, origin in transform.origins.items()],
        "centred_coefficients": model.point.tolist(),
        "uncertainty": spread,
        "covariance_root": None if model.root is None else model.root.tolist(),
    }

    def compact(value: Any) -> str:
        return json.dumps(value, ensure_ascii=False, allow_nan=False)

    def laid_out(value: Any) -> str:
        """A line for each item of a list of lists or objects."""
        if isinstance(value, list) and value and isinstance(value[0], list | dict):
            return "[\n    " + ",\n    ".join(map(compact, value)) + "\n  ]"
        return compact(value)

    return "{\n" + ",\n".join(f'  "{key}": {laid_out(value)}' for key, value in document.items()) + "\n}\n"


def load(path: str) -> Model:
    hint = "save it again with fitcli fit --save"
    try:
        with open(path, "rb") as file:
            start = file.read(64)
            if not start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
                raise DataError(f"{path} is not a fitcli model", "the model is the file written by fitcli fit --save")
            document = json.loads(start + file.read())
    except OSError as error:
        raise DataError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"the model {path} is damaged: it is not whole JSON ({error})", hint) from error
    if document.get("format") != FORMAT:
        raise DataError(f"{path} is not a fitcli model", "the model is the file written by fitcli fit --save")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(f"{path} has format version {version}, newer than this fitcli's {VERSION}", "upgrade fitcli")
    try:
        _require(version == VERSION, "version")
        return _from_document(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise DataError(f"the model {path} is damaged: {detail}", hint) from error


def _require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def _texts(values: Any, what: str) -> list[str]:
    _require(isinstance(values, list) and all(isinstance(value, str) for value in values), what)
    _require(len(set(values)) == len(values), what)
    return list(values)


def _finite(values: Any, shape: tuple[int | None, ...], what: str) -> Array:
    array = np.array(values)
    _require(array.dtype.kind in "if" and array.ndim == len(shape) and np.isfinite(array).all(), what)
    _require(all(size in (None, found) for size, found in zip(shape, array.shape, strict=True)), what)
    return array.astype(float)


def _variable(entry: Any) -> Variable:
    steps = [step if step in FUNCTIONS else float(_finite(step, (), "step")) for step in entry.get("steps", [])]
    _require(isinstance(entry["column"], str) and 0.0 not in steps, "column")
    return Variable(entry["column"], tuple(steps))


def _term(entries: Any) -> Term:
    factors = [Factor(_variable(entry), 0 if entry.get("category") else entry["power"]) for entry in entries]
    _require(factors and all(type(f.power) is int and 0 <= f.power <= limits.POWER for f in factors), "term")
    return Term.of(factors)


def _from_document(document: Any) -> Model:
    family, loss, weights, spread = (document[key] for key in ("family", "loss", "weights", "uncertainty"))
    _require((family, loss) in LOSSES, "family or loss")
    _require(isinstance(document["intercept"], bool) and document["terms"], "terms")
    formula = Formula(tuple(map(_term, document["terms"])), document["intercept"])
    levels = {name: _texts(names, "levels") for name, names in document["levels"].items()}
    _require(all(levels.values()), "levels")
    origins = {_variable(entry): float(_finite(entry["origin"], (), "origin")) for entry in document["origins"]}
    _require(set(origins) == set(Recipe([formula], Roles()).variables), "origins")
    transform = Transform(formula, levels, origins)
    names = transform.encoding.names
    _require([entry["term"] for entry in document["coefficients"]] == names, "list of coefficients")
    given = [entry["estimate"] for entry in document["coefficients"]]
    estimates = _finite([0 if value is None else value for value in given], (len(names),), "estimate")
    point = _finite(document["centred_coefficients"], (len(names),), "centred_coefficients")
    to_raw = transform.basis().to_raw
    sizes = np.abs(point)
    sizes[to_raw.rows] += np.abs(to_raw.strip.hi) @ np.abs(point)
    allowed = np.where(estimates == 0, np.inf, 1e-6 * sizes)  # a zero may stand for a trace of rounding
    _require((np.abs(to_raw(point) - estimates) <= allowed).all(), "coefficients, which disagree with the centred ones")
    roles = Roles(_term(document["target"]))
    if weights is not None:
        roles = roles._replace(weights=_term(weights["term"]), weights_are_sigmas=bool(weights["is_sigma"]))
    classes = document["classes"] and _texts(
        [document["classes"][side] for side in ("negative", "positive")], "classes"
    )
    _require(roles.target and bool(classes) == bool(roles.target.categories) == (family == "logistic"), "target")
    _require(not (roles.weights and roles.weights.categories), "weights")
    root, freedom, variance = None, np.inf, np.nan
    if spread is not None:
        root = _finite(document["covariance_root"], (len(names), None), "covariance_root")
        variance = float(_finite(spread["residual_variance"], (), "residual_variance"))
        if spread["degrees_of_freedom"] is not None:
            freedom = float(_finite(spread["degrees_of_freedom"], (), "degrees_of_freedom"))
        _require(variance >= 0 and freedom > 0, "uncertainty")
    ranges = {
        name: _finite(document["ranges"][name], (2,), "range").tolist() for name in Recipe([formula], roles).numbers
    }
    _require(all(low <= high for low, high in ranges.values()), "range")
    return Model(
        family=family,
        loss=loss,
        l2=float(_finite(document["l2"], (), "l2")),
        rows=int(document["rows"]),
        roles=roles,
        classes=(classes[0], classes[1]) if classes else None,
        transform=transform,
        estimates=np.where([value is None for value in given], np.nan, estimates),
        point=point,
        root=root,
        freedom=freedom,
        variance=variance,
        ranges={name: (low, high) for name, (low, high) in ranges.items()},
        dates=frozenset(_texts(document["dates"], "dates")),
        missing=tuple(_texts(document["missing"], "missing")),
    )
