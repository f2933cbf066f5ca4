"""The saved model: plain JSON with a format version. docs/model-format.md describes each key."""

import json
import math
from typing import Any

import numpy as np

from fitcli import __version__
from fitcli.arrays import Array
from fitcli.core.families.loss import LossSettings
from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.numerics.repeats import repeated_basis
from fitcli.core.penalty import Penalty
from fitcli.data.cells.readings import Reading
from fitcli.errors import DataError
from fitcli.fitting.model import Model
from fitcli.formula.formula import Formula
from fitcli.formula.recipe import Recipe
from fitcli.formula.roles import Roles
from fitcli.formula.saved import (
    expression_from_json,
    expression_to_json,
    term_from_json,
    term_to_json,
    variable_from_json,
    variable_to_json,
)
from fitcli.formula.transform import Transform

FORMAT = "fitcli model"
VERSION = 2


def _number(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def to_json(model: Model) -> str:
    transform, roles, uncertainty = model.transform, model.roles, model.uncertainty
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"fitcli {__version__}",
        "family": model.family.name,
        "loss": model.loss.name,
        "l2": model.penalty.l2,
        "rows": model.rows,
        "coefficients": [
            {"term": name, "estimate": _number(value)} for name, value in zip(model.names, model.estimates, strict=True)
        ],
        "target": term_to_json(model.target),
        "l1": model.penalty.l1,
        "standardize": model.penalty.standardize,
        "quantile": model.loss.settings.quantile,
        "delta": model.loss.settings.delta,
        "curve": model.curve and expression_to_json(model.curve),
        "classes": model.classes,
        "weights": roles.weights and {"term": term_to_json(roles.weights), "is_sigma": roles.weights_are_sigmas},
        "offset": roles.offset and term_to_json(roles.offset),
        "trials": roles.trials and term_to_json(roles.trials),
        "intercept": transform.formula.intercept,
        "terms": [term_to_json(term) for term in transform.formula.terms],
        "levels": model.learned.levels,
        "readings": {name: reading.to_json() for name, reading in model.readings.items()},
        "ranges": model.ranges,
        "origins": [variable_to_json(variable) | {"origin": origin} for variable, origin in transform.origins.items()],
        "centred_coefficients": model.point.tolist(),
        "uncertainty": uncertainty
        and {
            "degrees_of_freedom": _number(uncertainty.degrees_of_freedom),
            "residual_variance": _number(uncertainty.variance),
        },
        "covariance_root": uncertainty and uncertainty.root.tolist(),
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
        _require(version in (1, VERSION), "version")
        return _from_document(_from_version_1(document) if version == 1 else document)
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


def _from_version_1(document: Any) -> dict[str, Any]:
    classes, dates = document["classes"], _texts(document["dates"], "dates")
    missing = {"missing": _texts(document["missing"], "missing")} if document["missing"] != [] else {}
    kinds = dict.fromkeys((*document["levels"], document["target"][0]["column"]), "text")
    kinds |= {name: "date" if name in dates else "number" for name in document["ranges"]}
    absent = dict.fromkeys(("quantile", "delta", "curve", "offset", "trials"))
    return {
        **document,
        **absent,
        "l1": 0.0,
        "standardize": False,
        "classes": classes and [classes["negative"], classes["positive"]],
        "readings": {name: {"kind": kind, **missing} for name, kind in kinds.items()},
    }


def _roles(document: Any) -> Roles:
    weights = document["weights"]
    offset, trials = (None if document[key] is None else term_from_json(document[key]) for key in ("offset", "trials"))
    roles = Roles(term_from_json(document["target"]), offset=offset, trials=trials)
    if weights is not None:
        _require(isinstance(weights["is_sigma"], bool), "is_sigma")
        roles = roles._replace(weights=term_from_json(weights["term"]), weights_are_sigmas=weights["is_sigma"])
    _require(not any(term.categories for term in (roles.weights, offset, trials) if term), "weights, offset or trials")
    return roles


def _transform(document: Any, roles: Roles) -> Transform:
    _require(isinstance(document["intercept"], bool) and isinstance(document["terms"], list), "terms")
    formula = Formula(tuple(map(term_from_json, document["terms"])), document["intercept"])
    levels = {name: _texts(names, "levels") for name, names in document["levels"].items()}
    _require(all(levels.values()), "levels")
    origins = {
        variable_from_json(entry): float(_finite(entry["origin"], (), "origin")) for entry in document["origins"]
    }
    _require(set(origins) == set(Recipe([formula], Roles()).variables), "origins")
    return Transform(formula, levels, origins, roles.offset, exact_times=document["version"] > 1)


def _uncertainty(document: Any, parameters: int) -> Uncertainty | None:
    if (given := document["uncertainty"]) is None:
        return None
    root = _finite(document["covariance_root"], (parameters, None), "covariance_root")
    df, variance = (
        None if given[key] is None else _finite(given[key], (), key)
        for key in ("degrees_of_freedom", "residual_variance")
    )
    _require((variance is None or variance >= 0) and (df is None or df > 0), "uncertainty")
    return Uncertainty(root, np.array(np.inf) if df is None else df, variance)


def _from_document(document: Any) -> Model:
    _require((document["family"], document["loss"]) in LOSSES, "family or loss")
    family, roles = FAMILIES[document["family"]], _roles(document)
    quantile, delta = (
        None if document[key] is None else float(_finite(document[key], (), key)) for key in ("quantile", "delta")
    )
    settings = LossSettings(quantile=quantile, delta=delta, has_trials=roles.trials is not None)
    transform = _transform(document, roles)
    classes = None if document["classes"] is None else tuple(_texts(document["classes"], "classes"))
    has_classes = family.target_kind.endswith("classes") and roles.trials is None
    _require(roles.target and bool(classes) == bool(roles.target.categories) == has_classes, "target")
    count = len(document["coefficients"])
    given = [entry["estimate"] for entry in document["coefficients"]]
    estimates = _finite([0 if value is None else value for value in given], (count,), "estimate")
    numbers = Recipe([transform.formula], roles).numbers
    ranges = {name: _finite(document["ranges"][name], (2,), "range").tolist() for name in numbers}
    _require(all(low <= high for low, high in ranges.values()), "range")
    l1, l2 = (float(_finite(document[key], (), key)) for key in ("l1", "l2"))
    model = Model(
        family=family,
        loss=LOSSES[family.name, document["loss"]](settings),
        penalty=Penalty(l1, l2, bool(document["standardize"])),
        curve=None if document["curve"] is None else expression_from_json(document["curve"]),
        rows=int(document["rows"]),
        roles=roles,
        classes=classes,
        transform=transform,
        estimates=np.where([value is None for value in given], np.nan, estimates),
        point=_finite(document["centred_coefficients"], (count,), "centred_coefficients"),
        uncertainty=_uncertainty(document, count),
        ranges={name: (low, high) for name, (low, high) in ranges.items()},
        readings={name: Reading.from_json(reading) for name, reading in document["readings"].items()},
    )
    _require([entry["term"] for entry in document["coefficients"]] == model.names, "list of coefficients")
    raw, sizes = model.point, np.abs(model.point)
    if model.curve is None:
        to_raw = repeated_basis(transform.basis(), family.score_count(classes)).to_raw
        raw = to_raw(model.point)
        sizes[to_raw.rows] += np.abs(to_raw.strip.hi) @ np.abs(model.point)
    allowed = np.where(estimates == 0, np.inf, 1e-6 * sizes)  # a zero may stand for a trace of rounding
    _require((np.abs(raw - estimates) <= allowed).all(), "coefficients, which disagree with the centred ones")
    return model
