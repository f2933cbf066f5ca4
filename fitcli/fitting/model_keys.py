"""A model as the keys of its file, and back. Reading checks every value, and raises ValueError at a fault.

The shared keys say what kind of model it is. The fitted keys hold what the fit found, and each group has its own.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fitcli.arrays import Array
from fitcli.core.families.family import Classes, LossSettings
from fitcli.core.families.registry import FAMILIES, LOSSES
from fitcli.core.inference.covariance import Uncertainty
from fitcli.core.penalty import Penalty
from fitcli.data.cells.readings import Reading
from fitcli.fitting.parameters import Effects
from fitcli.fitting.saved_model import SavedFit
from fitcli.formula import saved
from fitcli.formula.encoding import Transform
from fitcli.formula.expression import Expression
from fitcli.formula.recipe import Recipe
from fitcli.formula.terms import Formula, Roles, Term

Keys = dict[str, Any]

_PLAIN_ROLES = ("offset", "trials")  # each is saved as a numeric term, or null


def shared_keys(model: SavedFit) -> Keys:
    roles, formula, readings = model.roles, model.transform.formula, model.readings
    return {
        "family": model.family.name,
        "loss": model.loss.name,
        "l1": model.penalty.l1,
        "l2": model.penalty.l2,
        "standardize": model.penalty.standardize,
        "quantile": model.loss.settings.quantile,
        "target": saved.term_to_json(model.target),
        "classes": _classes_to_json(model.classes),
        "weights": roles.weights and {"term": saved.term_to_json(roles.weights), "is_sigma": "sigma" in roles},
        **({"fitted_weights": saved.expression_to_json(rule)} if (rule := formula.fitted_weights) else {}),
        **{role: saved.term_to_json(roles[role]) if role in roles else None for role in _PLAIN_ROLES},
        "intercept": formula.intercept,
        "terms": list(map(saved.term_to_json, formula.terms)),
        **({"without_baseline": formula.without_baseline} if formula.without_baseline else {}),
        "levels": model.learned.levels,
        "readings": {name: reading.to_json() for name, reading in readings.items()},
        **({"effects": _effects_to_json(model.effects)} if model.effects else {}),
        # These two sum up the readings, for scripts.
        "dates": [name for name, reading in readings.items() if reading.kind == "date"],
        "missing": sorted({spelling for reading in readings.values() for spelling in reading.missing or ()}),
    }


def fitted_keys(model: SavedFit) -> Keys:
    estimates = zip(model.names, map(_null_unless_finite, model.estimates), strict=True)
    origins, uncertainty = model.transform.origins, model.uncertainty
    return {
        "rows": model.rows,
        "coefficients": [{"term": name, "estimate": estimate} for name, estimate in estimates],
        "delta": model.loss.settings.delta,
        **({"theta": _null_unless_finite(model.loss.settings.theta)} if model.loss.settings.theta else {}),
        "curve": model.curve and saved.expression_to_json(model.curve),
        "ranges": model.ranges,
        **({"absent_levels": model.absent_levels} if model.absent_levels else {}),
        "origins": [saved.variable_to_json(variable) | {"origin": origin} for variable, origin in origins.items()],
        "centred_coefficients": model.point.tolist(),
        "uncertainty": uncertainty and _uncertainty_to_json(uncertainty),
        "covariance_root": uncertainty and uncertainty.cov_factor.tolist(),
    }


def _effects_to_json(effects: Mapping[str, Effects]) -> list[Keys]:
    return [{"column": name, "levels": levels, "values": values.tolist()} for name, (levels, values) in effects.items()]


def _null_unless_finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None


def _uncertainty_to_json(uncertainty: Uncertainty) -> Keys:
    return {
        "degrees_of_freedom": _null_unless_finite(uncertainty.degrees_of_freedom),
        "residual_variance": _null_unless_finite(uncertainty.variance),
    }


def _classes_to_json(classes: Classes) -> Keys | None:
    if classes is None:
        return None
    return {"negative": classes[0], "positive": classes[1]} if len(classes) == 2 else {"all": classes}


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"bad {what}")


def texts(values: Any, what: str) -> list[str]:
    """A list of distinct strings."""
    require(isinstance(values, list) and all(isinstance(value, str) for value in values), what)
    require(len(set(values)) == len(values), what)
    return list(values)


def _numbers(values: Any, shape: tuple[int | None, ...], what: str) -> Array:
    """Finite numbers in lists of a certain shape, in which None is any length."""
    items = np.array(values, object)
    require(items.ndim == len(shape) and set(map(type, items.flat)) <= {int, float}, what)
    require(all(wanted in (None, found) for wanted, found in zip(shape, items.shape, strict=True)), what)
    array = items.astype(float)
    require(np.isfinite(array).all(), what)
    return array


def _number(keys: Keys, key: str) -> float:
    require(type(keys[key]) in (int, float) and math.isfinite(keys[key]), key)
    return float(keys[key])


def _number_or_null(keys: Keys, key: str) -> float | None:
    return None if keys[key] is None else _number(keys, key)


def _switch(keys: Keys, key: str) -> bool:
    require(isinstance(keys[key], bool), key)
    return bool(keys[key])


def _numeric_term(value: Any, what: str) -> Term:
    term = saved.term_from_json(value)
    require(not term.categories, what)
    return term


def _roles(keys: Keys) -> Roles:
    roles = Roles(target=saved.term_from_json(keys["target"]))
    if (weights := keys["weights"]) is not None:
        roles["sigma" if _switch(weights, "is_sigma") else "weights"] = _numeric_term(weights["term"], "weights")
    roles.update({role: _numeric_term(keys[role], role) for role in _PLAIN_ROLES if keys[role] is not None})
    return roles


def _effects(entries: Any) -> dict[str, Effects]:
    columns = texts([entry["column"] for entry in entries], "effects")
    effects = [
        Effects(texts(entry["levels"], "effects"), _numbers(entry["values"], (len(entry["levels"]),), "effects"))
        for entry in entries
    ]
    return dict(zip(columns, effects, strict=True))


def _classes(value: Any) -> Classes:
    if value is None:
        return None
    return tuple(texts(value["all"] if "all" in value else [value["negative"], value["positive"]], "classes"))


def _uncertainty(keys: Keys, parameters: int) -> Uncertainty | None:
    if keys["uncertainty"] is None:
        require(keys["covariance_root"] is None, "uncertainty")
        return None
    cov_factor = _numbers(keys["covariance_root"], (parameters, None), "covariance_root")
    df = _number_or_null(keys["uncertainty"], "degrees_of_freedom")
    variance = _number_or_null(keys["uncertainty"], "residual_variance")
    require(df is None or df > 0, "degrees_of_freedom")
    require(variance is None or variance >= 0, "residual_variance")
    return Uncertainty(
        cov_factor, np.array(np.inf if df is None else df), None if variance is None else np.array(variance)
    )


class SharedKeys:
    """The shared keys, read and checked once for however many groups."""

    def __init__(self, keys: Keys, *, exact_times: bool) -> None:
        require((keys["family"], keys["loss"]) in LOSSES, "family or loss")
        self._family, self._loss_type = FAMILIES[keys["family"]], LOSSES[keys["family"], keys["loss"]]
        self._roles, self._classes = _roles(keys), _classes(keys["classes"])
        self._settings = LossSettings(_number_or_null(keys, "quantile"), has_trials="trials" in self._roles)
        self._penalty = Penalty(_number(keys, "l1"), _number(keys, "l2"), _switch(keys, "standardize"))
        self._readings = {name: Reading.from_json(reading) for name, reading in keys["readings"].items()}
        self._check_target()

        require(isinstance(keys["terms"], list), "terms")
        self._formula = Formula(tuple(map(saved.term_from_json, keys["terms"])), _switch(keys, "intercept"))
        if "fitted_weights" in keys:
            rule = saved.expression_from_json(keys["fitted_weights"])
            require(rule.columns == ["fitted"] and not rule.parameters, "fitted_weights")
            self._formula = self._formula._replace(fitted_weights=rule)
        without_baseline = tuple((place, name) for place, name in keys.get("without_baseline", []))
        self._formula = self._formula._replace(without_baseline=without_baseline)
        self._effects = _effects(keys.get("effects", []))
        if self._effects:
            self._formula = self._formula._replace(effects=tuple(self._effects))
            self._roles["effects"] = Term.of_categories(*self._effects)
        levels = {name: texts(names, "levels") for name, names in keys["levels"].items()}
        require(all(levels.values()), "levels")
        require(all(factor.expression.columns for term in self._formula.terms for factor in term.factors), "terms")
        self._recipe = Recipe([self._formula], self._roles)
        at_zero = dict.fromkeys(self._recipe.variables, 0.0)
        self._unmoved = Transform(self._formula, levels, at_zero, self._roles.get("offset"), exact_times)

    def _check_target(self) -> None:
        target = self._roles.target
        has_classes = self._family.target_kind.endswith("classes") and "trials" not in self._roles
        require(target.expression.columns and bool(target.categories) == has_classes, "target")
        require(len(self._classes or ()) >= 2 if has_classes else self._classes is None, "classes")

    def model(self, fitted: Keys) -> SavedFit:
        count = len(fitted["coefficients"])
        estimates = [_number_or_null(entry, "estimate") for entry in fitted["coefficients"]]
        require(type(fitted["rows"]) is int and fitted["rows"] > 0, "rows")
        settings = self._settings._replace(delta=_number_or_null(fitted, "delta"))
        if "theta" in self._loss_type.settings_used:
            settings = settings._replace(theta=math.inf if fitted["theta"] is None else _number(fitted, "theta"))
            require(settings.theta and settings.theta > 0, "theta")
        model = SavedFit(
            family=self._family,
            loss=self._loss_type(settings),
            penalty=self._penalty,
            curve=self._curve(fitted["curve"]),
            rows=fitted["rows"],
            roles=self._roles,
            classes=self._classes,
            transform=self._transform(fitted["origins"]),
            estimates=np.array(estimates, float),
            point=_numbers(fitted["centred_coefficients"], (count,), "centred_coefficients"),
            uncertainty=_uncertainty(fitted, count),
            ranges={name: _range(fitted["ranges"][name]) for name in self._recipe.numbers},
            readings=self._readings,
            absent_levels=self._absent_levels(fitted.get("absent_levels", {})),
            effects=self._effects,
        )
        require([entry["term"] for entry in fitted["coefficients"]] == model.names, "list of coefficients")
        require(not model.loss.needs_scale, "delta")
        return model

    def _absent_levels(self, value: Keys) -> dict[str, list[str]]:
        for name, levels in value.items():
            is_label = name in self._unmoved.labels
            require(is_label and set(texts(levels, "levels")) <= set(self._unmoved.levels[name].names), "absent_levels")
        return value

    def _curve(self, value: Any) -> Expression | None:
        if value is None:
            return None
        curve = saved.expression_from_json(value)
        require(curve.inputs == [term.expression for term in self._formula.terms], "curve")
        return curve

    def _transform(self, entries: Any) -> Transform:
        origins = {saved.variable_from_json(entry): _number(entry, "origin") for entry in entries}
        require(set(origins) == set(self._recipe.variables), "origins")
        return self._unmoved.at_origins(origins)


def _range(value: Any) -> tuple[float, float]:
    low, high = _numbers(value, (2,), "range").tolist()
    require(low <= high, "range")
    return low, high
