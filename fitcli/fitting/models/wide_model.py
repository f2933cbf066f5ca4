"""A model with too many terms for any square matrix, which only descent can fit."""

from functools import cached_property

import numpy as np

from fitcli import limits
from fitcli.arrays import Array
from fitcli.core.families.linear import total_squares
from fitcli.core.numerics.matrix import Batch
from fitcli.core.penalty import Strengths
from fitcli.core.solvers.coordinates import Coordinates, Moments
from fitcli.fitting.models.terms_model import TermsModel
from fitcli.fitting.separation import complete_separation_failure
from fitcli.fitting.solution import Solution
from fitcli.options.spec import Method, Spec


def beyond_descent(spec: Spec) -> str | None:
    """The name of any family or loss in the spec that gradient descent can't fit without a direct method."""
    if not spec.family.has_one_predictor:
        return f"--family {spec.family.name}"
    loss = spec.loss
    return loss.label if loss.needs_scale or loss.greatest_curvature is None else None


class WideModel(TermsModel):
    needs_gram = False
    solves_least_squares = False
    has_direct_method = False
    methods = stepping_methods = ("gd",)
    description = f"so many terms; its limit is {limits.DIRECT_TERMS:,}"

    @cached_property
    def minimum(self) -> None:
        return None

    @cached_property
    def term_strengths(self) -> Strengths:
        if not self.penalty.standardize:
            return self.penalty.strengths(self.basis.penalised)
        means, sds = Moments.of_rows(self.rows, about_mean=True)
        return self.penalty.strengths(self.penalty.scales(self.basis, sds, means))

    @property
    def frame(self) -> None:  # type: ignore[override]
        return None

    @cached_property
    def moments(self) -> Moments:
        return Moments.of_rows(self.rows, about_mean=self.parameters.has_intercept)

    @cached_property
    def predictor_scale(self) -> float:
        if not self.family.is_in_units_of_y:
            return 1.0
        return float(np.sqrt(total_squares(self.rows, about_mean=self.parameters.has_intercept) / self.weight)) or 1.0

    def coordinates(self, method: Method) -> Coordinates:
        if not method.standardises:
            return super().coordinates(method)
        moments, ridge = self.moments, self.strengths.ridge
        if ridge is not None and not self.penalty.standardize:
            # With one scale for all columns, steps stay in the span of the rows, where the minimum is. Else only
            # the penalty would pull them back, at a crawl.
            moments = moments._replace(spreads=np.full(len(self.names), np.sqrt(np.mean(moments.spreads**2))))
        coordinates = Coordinates.standardised(self.basis, moments, 0.0 if ridge is None else ridge / self.weight)
        if self.parameters.has_intercept:
            # Among p columns on m rows every other direction has a curvature near p/m, so the intercept gets that too.
            coordinates.scale[0] = np.sqrt(np.minimum(self.counts.rows / len(self.names), 1))
        return coordinates

    def gram_times(self, points: Array) -> Array:
        return self.rows.sums(lambda batch: (batch.x.weigh(batch.weighted(batch.x.times(points))),))[0]

    def judged(self, solution: Solution) -> Solution:
        """The solution marked as separated if it classifies every row rightly, and else with notices of its limits."""
        separation = self.family.separation
        if separation and not self.penalty and solution.status != "diverged":

            def all_on_their_side(batch: Batch) -> bool:
                return bool((separation.margins(batch.x.times(solution.point.hi), batch.y) > 0).all())

            if all(self.rows.each(all_on_their_side)):
                return solution._replace(status="separated", failure=complete_separation_failure(self, solution))
        solution = solution.with_notice(
            f"over {limits.DIRECT_TERMS:,} terms, descent works on the rows and redundant terms are not sought"
        )
        if not self.penalty and len(self.names) > self.counts.rows:
            return solution.with_notice(
                "with more terms than rows many θ fit equally well; this is the one nearest the start"
            )
        return solution
