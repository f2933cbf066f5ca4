"""A saved model of format 1. It has no checksum, so its keys are checked against each other."""

import math

import numpy as np

from fitcli.arrays import Array
from fitcli.core.inference.covariance import Uncertainty
from fitcli.data.cells.dates import TIME_ALONE, USUAL_FIRST_YEAR
from fitcli.data.cells.readings import Reading
from fitcli.fitting.model_keys import Keys, SharedKeys, require, texts
from fitcli.fitting.saved_model import SavedFit

_KINDS = (("linear", "squared"), ("logistic", "log"), ("logistic", "squared"))  # each a family and a loss
_LATER_KEYS = {"l1": 0.0, "standardize": False, **dict.fromkeys(("quantile", "delta", "curve", "offset", "trials"))}
_AGREEMENT = 1e-6  # far above the rounding of any fit, and below an edit that would matter


def from_version_1(document: Keys) -> SavedFit:
    require(not document.keys() & {"checksum", "readings"}, "version")
    require((document["family"], document["loss"]) in _KINDS, "family or loss")
    keys = {**document, **_LATER_KEYS, "readings": _readings(document)}
    model = SharedKeys(keys, exact_times=False).model(keys)
    _check_coefficients(model)
    if model.uncertainty is not None:
        _check_uncertainty(model, model.uncertainty)
    return model


def _readings(document: Keys) -> Keys:
    """Format 1 knows only which columns hold dates, and one list of spellings of a missing value."""
    dates, missing = texts(document["dates"], "dates"), document["missing"]
    require(set(dates) <= {*document["ranges"], *document["levels"]}, "dates")
    readings = dict.fromkeys((*document["levels"], document["target"][0]["column"]), Reading("text"))
    for name, (low, high) in document["ranges"].items():
        # That release read a time alone as one on 1970-01-01, and kept no unit, so that 30% is 30.
        order = TIME_ALONE if 0 <= low <= high <= 1 else None
        readings[name] = (
            Reading("date", order=order, first_year=USUAL_FIRST_YEAR) if name in dates else Reading("number")
        )
    spellings = {} if missing == [] else {"missing": missing}
    return {name: reading.to_json() | spellings for name, reading in readings.items()}


def _check_coefficients(model: SavedFit) -> None:
    to_raw = model.transform.basis().to_raw
    agrees = np.abs(to_raw(model.point) - model.estimates) <= _AGREEMENT * to_raw.summand_sizes(model.point)
    is_blank = np.nan_to_num(model.estimates) == 0  # a zero may stand for a trace of rounding
    require((agrees | is_blank).all(), "coefficients, which disagree with the centred ones")


def _check_uncertainty(model: SavedFit, uncertainty: Uncertainty) -> None:
    cov_factor, df, variance = uncertainty.cov_factor, uncertainty.degrees_of_freedom, uncertainty.variance
    count, rank = len(model.point), np.count_nonzero(~np.isnan(model.estimates))
    is_least_squares, has_sigmas = model.loss.is_quadratic, "sigma" in model.roles
    require(not model.penalty and variance is not None, "uncertainty")
    if is_least_squares and not has_sigmas:
        require(df == model.rows - rank, "degrees_of_freedom")
    else:
        require(np.isinf(df) and variance == 1, "uncertainty")
    require(rank <= cov_factor.shape[1] <= count and cov_factor.any() == (variance != 0), "covariance_root")
    if rank < count or variance == 0:
        return

    # Least squares gives σ times the inverse of a Cholesky factor. The file doesn't say whether --robust replaced it.
    is_triangular = not np.tril(cov_factor, -1).any()
    require(is_triangular or not has_sigmas, "covariance_root, which must be triangular")
    if is_triangular or not is_least_squares:
        require(np.linalg.slogdet(cov_factor).sign != 0, "covariance_root, which is singular")
    if is_triangular and is_least_squares and model.transform.formula.intercept and count > 1:
        require(_fits_the_data(model, cov_factor, float(variance or 0)), "covariance_root, which the ranges rule out")


def _fits_the_data(model: SavedFit, cov_factor: Array, variance: float) -> bool:
    """A triangular factor starts [[σ/√n, −m σ/√Sxx], [0, σ/√Sxx]], where m is the first term's mean less its origin."""
    rows, first = model.rows, model.transform.formula.terms[0]
    inflation = cov_factor[0, 0] ** 2 * rows / variance
    is_weighted = model.roles.weights is not None
    is_classical = not is_weighted and math.isclose(inflation, 1, rel_tol=_AGREEMENT)
    # Where the data are symmetric HC3 is triangular too, and inflates a variance by about n / (n − p).
    if not (is_weighted or is_classical or 1 < inflation <= (rows / (rows - len(cov_factor))) ** 2):
        return False
    if not first.is_column:
        return True
    variable = first.factors[0].variable
    low, high = (end - model.transform.origins[variable] for end in model.ranges[variable.name])
    mean, slack = -cov_factor[0, 1] / cov_factor[1, 1], _AGREEMENT * (high - low)
    if not low - slack <= mean <= high + slack:
        return False
    # The variance of x is least with only two rows away from the mean, and greatest with every row at an end.
    least, greatest = (high - low) ** 2 / (2 * rows), (high - mean + slack) * (mean - low + slack)
    return not is_classical or bool(least * (1 - _AGREEMENT) <= (cov_factor[0, 0] / cov_factor[1, 1]) ** 2 <= greatest)
