"""Which kind of standard errors a fit gets, if any."""

import numpy as np

from fitcli import limits
from fitcli.core.inference.covariance import USUAL_COVARIANCES, Covariance, KnownVariance
from fitcli.core.numerics.matrix import Batch
from fitcli.data.spool import memory_budget
from fitcli.dataset.dataset import Dataset
from fitcli.errors import DataError, UsageError
from fitcli.fitting.models.base import Model
from fitcli.options.spec import Method, Spec

_LEAST_BUDGET = 16 << 20  # bytes for the sums of a sandwich, even where no rows are to stay in memory
_WHOLE_NUMBER_TOLERANCE = 1e-14


def choose_covariance(kind: type[Model], spec: Spec, method: Method) -> Covariance | None:
    """The way to estimate the covariance that the spec asks for.

    It is None for a fit without standard errors, and the options that need them are then refused.
    """
    loss = spec.loss
    if reason := _why_no_errors(kind, spec, method):
        if spec.error_options:
            raise UsageError(f"{spec.error_options[0]} can't apply to {reason}, which has no standard errors")
        return None
    assert loss.errors is not None
    if spec.anova and spec.curve:
        raise UsageError("--anova can't apply to a curve, which has no terms", "fitcli compare ranks several curves")
    usual = KnownVariance() if "sigma" in spec.roles and loss.is_quadratic else USUAL_COVARIANCES[loss.errors]
    if spec.errors == "classical":
        return usual
    if not loss.is_smooth:
        raise UsageError(
            f"{spec.error_options[0]} can't apply to {loss.label}, whose J has no curvature",
            "use --loss huber, which resists outliers and takes it",
        )
    if spec.errors == "hc3" and kind.absorbs_effects:
        raise UsageError("HC3 errors can't apply to absorbed effects, whose leverage is not known", "use --se hc1")
    if spec.errors == "hc3" and not spec.family.has_one_predictor:
        raise UsageError(
            f"{spec.error_options[0]} can't apply to a {spec.family.name} model, whose rows have no single leverage",
            "use --se hc1",
        )
    from fitcli.core.inference.sandwich import HC1, HC3, Clustered, NeweyWest

    budget = max(memory_budget() // 2, _LEAST_BUDGET)
    if spec.errors == "cluster":
        return Clustered(usual, budget)
    if spec.errors == "hac":
        return NeweyWest(usual, spec.lags, budget)
    return HC3(usual) if spec.errors == "hc3" else HC1(usual)


def settle_errors(kind: type[Model], spec: Spec, method: Method, dataset: Dataset) -> tuple[Spec, Covariance | None]:
    """The final spec and covariance, which can be chosen only once the rows have been read.

    Outside the linear family, weights that are all whole numbers count as repeats of their rows. Any others are
    sampling weights, which get robust errors unless --se says otherwise.
    """
    for clusters in dataset.role_levels.get("cluster", []):
        if len(clusters.names) < 2:
            raise DataError(
                f"{dataset.source}: {clusters.column} has only one cluster",
                "clustered errors need several, and are best with dozens",
            )
    if "weights" in spec.roles and not spec.family.is_in_units_of_y and not _why_no_errors(kind, spec, method):
        if spec.errors != "classical":
            spec = spec._replace(weights_kind="sampling")
        elif _are_whole_weights(dataset):
            spec = spec._replace(weights_kind="repeats")
        elif "--se" not in spec.error_options:
            spec = spec._replace(weights_kind="sampling", errors="hc3" if spec.family.has_one_predictor else "hc1")
    return spec, choose_covariance(kind, spec, method)


def _are_whole_weights(dataset: Dataset) -> bool:
    def are_whole(batch: Batch) -> bool:
        weights = batch.weighted(np.ones(len(batch.y))) / (batch.frequency * batch.roles.get("trials", 1.0))
        return np.allclose(weights, np.round(weights), rtol=_WHOLE_NUMBER_TOLERANCE, atol=0)

    rows = dataset.rows(dataset.encodings[0])
    assert rows is not None
    return all(rows.each(are_whole))


def _why_no_errors(kind: type[Model], spec: Spec, method: Method) -> str | None:
    if spec.penalty:
        return "a penalised fit"
    if spec.loss.errors is None:
        return f"{spec.loss.label} in a {spec.family.name} model"
    if method.batch_size is not None:
        return "mini-batch descent"
    return None if kind.has_direct_method else f"a fit of over {limits.DIRECT_TERMS:,} terms"
