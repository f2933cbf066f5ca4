"""The saved model: plain JSON with a format version and a checksum. docs/model-format.md describes it."""

import hashlib
import json
from typing import Any

from fitcli import __version__
from fitcli.errors import DataError
from fitcli.fitting.model_keys import SharedKeys, fitted_keys, require, shared_keys, texts
from fitcli.fitting.saved_model import SavedModel
from fitcli.formula.levels import name_parts

FORMAT = "fitcli model"
VERSION = 3

# The keys that the checksum covers, in the order in which they are written. A user may add others.
_KEYS = (
    *("family", "loss", "l2", "rows", "coefficients", "target", "l1", "standardize", "quantile", "delta", "curve"),
    *("classes", "weights", "offset", "trials", "intercept", "terms", "levels", "readings", "dates", "missing"),
    *("ranges", "origins", "centred_coefficients", "uncertainty", "covariance_root", "by", "unfitted", "groups"),
    "absent_levels",
    "effects",
    "without_baseline",
    "fitted_weights",
    "theta",
)
_SAVE_AGAIN = "save it again with fitcli fit --save"


def to_json(model: SavedModel) -> str:
    if model.by is not None:
        groups = [{"group": name, **fitted_keys(each)} for name, each in model.fits.items()]
        by = model.by_columns if len(model.by_columns) > 1 else model.by
        keys = {**shared_keys(model.first), "by": by, "unfitted": model.unfitted, "groups": groups}
    else:
        keys = {**shared_keys(model.first), **fitted_keys(model.first)}
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"fitcli {__version__}",
        **{key: keys[key] for key in _KEYS if key in keys},
        "checksum": checksum(keys),
    }
    return "{\n" + ",\n".join(f'  "{key}": {_laid_out(value)}' for key, value in document.items()) + "\n}\n"


def _compact(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _laid_out(value: Any) -> str:
    """A line for each item of a list of lists or objects."""
    if isinstance(value, list) and value and isinstance(value[0], list | dict):
        return "[\n    " + ",\n    ".join(map(_compact, value)) + "\n  ]"
    return _compact(value)


def checksum(document: dict[str, Any]) -> str:
    """Of the values and not of their text, so that spacing, the order of keys and 1 for 1.0 make no difference."""
    covered = {key: _canonical(document[key]) for key in _KEYS if key in document}
    return hashlib.sha256(json.dumps(covered, sort_keys=True).encode()).hexdigest()


def _canonical(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_canonical, value))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) + 0.0  # which turns -0.0 into 0.0
    return value


def load(path: str) -> SavedModel:
    document = _read(path)
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(f"{path} has format version {version}, newer than this fitcli's {VERSION}", "upgrade fitcli")
    try:
        require(version in range(1, VERSION + 1) and version is not True, "version")
        if version == 1:
            from fitcli.fitting.model_v1 import from_version_1

            return SavedModel({"": from_version_1(document)})
        return _from_document(document)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise DataError(f"the model {path} is damaged: {detail}", _SAVE_AGAIN) from error


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            start = file.read(64)  # enough to turn away a table given by mistake, without reading it all
            is_object = start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{")
            document: dict[str, Any] = json.loads(start + file.read()) if is_object else {}
    except OSError as error:
        raise DataError(f"can't read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise DataError(f"the model {path} is damaged: it is not whole JSON ({error})", _SAVE_AGAIN) from error
    if document.get("format") != FORMAT:
        raise DataError(f"{path} is not a fitcli model", "the model is the file written by fitcli fit --save")
    return document


def _from_document(document: dict[str, Any]) -> SavedModel:
    if document["checksum"] != checksum(document):
        raise ValueError("its contents disagree with its checksum, so a value was changed or rounded")
    shared = SharedKeys(document, exact_times=True)
    if "by" not in document:
        return SavedModel({"": shared.model(document)})
    by = tuple(texts(document["by"] if isinstance(document["by"], list) else [document["by"]], "by"))
    names = texts([group["group"] for group in document["groups"]], "groups")
    unfitted = tuple(texts(document["unfitted"], "unfitted"))
    require(names, "groups")
    require(len(by) == 1 or all(len(name_parts(name)) == len(by) for name in (*names, *unfitted)), "by")
    models = dict(zip(names, map(shared.model, document["groups"]), strict=True))
    return SavedModel(models, by, unfitted)
