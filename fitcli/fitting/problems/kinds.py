"""The one choice of a kind of problem. Each is imported only by the runs that need it."""

from fitcli import limits
from fitcli.core.families.family import Family, Loss
from fitcli.core.penalty import Penalty
from fitcli.errors import UsageError
from fitcli.fitting.problems.problem import Problem


def problem_kind(family: Family, loss: Loss, penalty: Penalty, *, is_curve: bool, is_wide: bool) -> type[Problem]:
    if not loss.is_smooth and (is_curve or penalty):
        raise UsageError(
            f"{'--curve' if is_curve else 'a penalty'} can't apply to {loss.label}, whose J has corners",
            "--loss huber is smooth, and resists outliers too",
        )
    if penalty.l1 and not loss.is_convex:
        raise UsageError(f"--l1 can't apply to {loss.label} in a {family.name} model, whose J is not convex")
    if is_curve:
        from fitcli.fitting.curves.problem import CurveProblem

        return CurveProblem
    if is_wide:
        from fitcli.fitting.problems.wide import WideProblem

        if reason := WideProblem.refusal(family, loss, penalty):
            raise UsageError(f"{reason} can't apply to over {limits.DIRECT_TERMS:,} terms", "use fewer terms")
        return WideProblem
    if not loss.is_smooth:
        from fitcli.fitting.problems.quantile import QuantileProblem

        return QuantileProblem
    if penalty.l1:
        from fitcli.fitting.problems.lasso import LassoProblem, ProximalProblem

        return LassoProblem if loss.is_quadratic else ProximalProblem
    if loss.is_quadratic:
        from fitcli.fitting.problems.least_squares import LeastSquaresProblem

        return LeastSquaresProblem
    from fitcli.fitting.problems.smooth import SmoothProblem

    return SmoothProblem
