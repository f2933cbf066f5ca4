"""The one choice of a covariance, and of the fits that have none."""

from fitcli import limits
from fitcli.core.inference.covariance import USUAL_COVARIANCES, Covariance, KnownVariance
from fitcli.errors import UsageError
from fitcli.fitting.models.base import Model
from fitcli.options.spec import Method, Spec


def choose_covariance(kind: type[Model], spec: Spec, method: Method) -> Covariance | None:
    """None for a fit without standard errors, for which the options that need them are refused."""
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
    if spec.errors == "hc3" and "robust" not in spec.family.options:
        raise UsageError(f"--robust can't apply to a {spec.family.name} model, whose rows have no single leverage")
    from fitcli.core.inference.sandwich import HC3, Clustered

    return HC3(usual) if spec.errors == "hc3" else Clustered(usual)


def _why_no_errors(kind: type[Model], spec: Spec, method: Method) -> str | None:
    if spec.penalty:
        return "a penalised fit"
    if spec.loss.errors is None:
        return f"{spec.loss.label} in a {spec.family.name} model"
    if method.batch_size is not None:
        return "mini-batch descent"
    return None if kind.has_direct_method else f"a fit of over {limits.DIRECT_TERMS:,} terms"
