"""The one choice of a covariance, and of the fits that have none."""

from fitcli import limits
from fitcli.core.inference.covariance import USUAL_COVARIANCES, Covariance, Known
from fitcli.errors import UsageError
from fitcli.fitting.setup import Setup
from fitcli.fitting.spec import Inference, Method


def choose_covariance(setup: Setup, method: Method, inference: Inference) -> Covariance | None:
    """None for a fit without standard errors, for which the options that need them are refused."""
    loss = setup.loss
    if reason := _why_no_errors(setup, method):
        if inference.options:
            raise UsageError(f"{inference.options[0]} can't apply to {reason}, which has no standard errors")
        return None
    assert loss.errors is not None
    if inference.tests_terms and not setup.kind.has_terms:
        raise UsageError("--anova can't apply to a curve, which has no terms", "fitcli compare ranks several curves")
    usual = Known() if inference.has_known_errors and loss.is_quadratic else USUAL_COVARIANCES[loss.errors]
    if not (inference.is_robust or inference.is_clustered):
        return usual
    if not loss.is_smooth:
        raise UsageError(
            f"{inference.options[0]} can't apply to {loss.label}, whose J has no curvature",
            "use --loss huber, which resists outliers and takes it",
        )
    if inference.is_robust and "robust" not in setup.family.options:
        raise UsageError(f"--robust can't apply to a {setup.family.name} model, whose rows have no single leverage")
    from fitcli.core.inference.sandwich import HC3, Clustered

    return HC3(usual) if inference.is_robust else Clustered(usual)


def _why_no_errors(setup: Setup, method: Method) -> str | None:
    if setup.penalty:
        return "a penalised fit"
    if setup.loss.errors is None:
        return f"{setup.loss.label} in a {setup.family.name} model"
    if method.batch_size is not None:
        return "mini-batch descent"
    return None if setup.kind.has_direct_method else f"a fit of over {limits.DIRECT_TERMS:,} terms"
