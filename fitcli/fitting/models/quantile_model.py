"""A quantile of y, whose J is made of flat pieces and has its minimum at a corner."""

from functools import cached_property

from fitcli.errors import counted
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.solution import NOT_UNIQUE, Failure, Solution


class QuantileModel(TermsModel):
    methods = ("simplex",)
    description = "{loss}, whose J has corners"

    @cached_property
    def minimum(self) -> Solution:
        assert self.loss.quantile is not None
        found = self.simplex(self.rows, self.loss.quantile, self.least_squares.point.hi)
        point = found.point
        solution = Solution(
            method="simplex",
            status="converged",
            point=point,
            theta=self.theta_at(point),
            cost=self.unpenalised_cost(point, self.loss),
            iterations=found.iterations,
            cov_factor=self.term_factor,
        )
        if not found.is_converged:
            message = f"no corner of J could be shown to be its minimum in {counted(found.iterations, 'step')}"
            failure = Failure(message, "use fewer terms, or --loss huber")
            return solution._replace(status="iteration_limit", cov_factor=None, failure=failure)
        if not found.is_unique:
            return solution.with_notice(NOT_UNIQUE)
        return solution
