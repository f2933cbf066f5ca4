"""The kinds of model, and the one choice among them. Each is imported only by the runs that need it."""

from fitcli import limits
from fitcli.arrays import Array
from fitcli.dataset.design import Design
from fitcli.errors import UsageError
from fitcli.fitting.models.base import Model
from fitcli.formula.terms import Formula
from fitcli.options.spec import Spec


def build_model(spec: Spec, design: Design, near: Array | None = None) -> Model:
    """The model of a spec on a design. `near` is a working point near the minimum, where one is known."""
    kind = model_class(spec, design.formula)
    if rule := design.formula.fitted_weights:
        from fitcli.fitting.reweighting import reweighted_model

        return reweighted_model(kind, spec, design, rule)
    return kind(spec, design, near)


def model_class(spec: Spec, formula: Formula) -> type[Model]:
    """The class whose direct method suits the shape of J."""
    loss, penalty = spec.loss, spec.penalty
    if not loss.is_smooth and (formula.curve or penalty):
        raise UsageError(
            f"{'--curve' if formula.curve else 'a penalty'} can't apply to {loss.label}, whose J has corners",
            "--loss huber is smooth, and resists outliers too",
        )
    if penalty.l1 and not loss.is_convex:
        raise UsageError(f"--l1 can't apply to {loss.label} in a {spec.family.name} model, whose J is not convex")
    if formula.effects:
        from fitcli.fitting.models.absorbed_model import AbsorbedModel

        if not loss.is_quadratic or penalty.l1 or formula.is_wide:
            what = "--l1" if penalty.l1 else "so many terms" if formula.is_wide else Model.described(spec)
            raise UsageError(
                f"absorbed effects are for least squares, and can't apply to {what}",
                f"write them as terms, such as cat({formula.effects[0]})",
            )
        return AbsorbedModel
    if formula.uncertain_x:
        from fitcli.fitting.models.errors_in_x import ErrorsInXModel

        return ErrorsInXModel
    if formula.curve:
        from fitcli.fitting.models.curve_model import CurveModel

        return CurveModel
    if penalty.l1:
        from fitcli.fitting.models.lasso_model import LassoModel, ProximalModel, WideLassoModel

        return WideLassoModel if formula.is_wide else LassoModel if loss.is_quadratic else ProximalModel
    if formula.is_wide:
        from fitcli.fitting.models.wide_model import WideModel, beyond_descent

        if option := beyond_descent(spec):
            raise UsageError(f"{option} can't apply to over {limits.DIRECT_TERMS:,} terms", "use fewer terms")
        return WideModel
    if not loss.is_smooth:
        from fitcli.fitting.models.quantile_model import QuantileModel

        return QuantileModel
    if loss.is_quadratic:
        from fitcli.fitting.models.terms_model import LeastSquaresModel

        return LeastSquaresModel
    from fitcli.fitting.models.smooth_model import SmoothModel

    return SmoothModel
