"""The screen of compare."""

import math

from fitcli.commands.candidates import Candidate
from fitcli.commands.compare import CompareResult
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Column, Screen
from fitcli.render.text import theta_symbol

_CRITERIA = {"cost": "J", "cv_cost": "held-out J", "aic": "AIC"}
_OF_METHODS = {"method", "alpha", "momentum", "batch", "init"}
_OF_PENALTIES = {"l1", "l2"}
_MOST_PATH_ROWS = 12
_MOST_SHOWN_PARAMETERS = 4


def show_comparison(screen: Screen, result: CompareResult) -> None:
    screen.begin("verdict")
    screen.items(_verdict(screen, result), " ", "bold")
    screen.begin("answer")
    rows = _rows(screen, result)
    screen.gap()
    screen.table(_columns(screen, result, rows), None if result.best is None else rows.index(result.best))
    texts = [wording.rows_text(result.heading.rows)]
    if len(rows) < len(result.candidates):
        texts.append(f"{len(rows)} of {len(result.candidates):,} candidates; --format csv has them all")
    screen.items(texts, style="dim")


def rival_equations(result: CompareResult, number: wording.Digits) -> str:
    """For a figure, where the candidates are a few fits of one model."""
    candidates = result.candidates
    if len(candidates) > wording.MOST_FIGURE_EQUATIONS or _varying(candidates) & {"terms", "degree"}:
        return ""
    thetas = {f"#{at}": each.theta for at, each in enumerate(candidates, 1) if each.theta is not None}
    return wording.labelled_equations(result.heading, thetas, number)


def _verdict(screen: Screen, result: CompareResult) -> list[str]:
    criterion = _CRITERIA[result.criterion]
    if result.best is not None:
        best = result.candidates[result.best]
        score = screen.number(getattr(best, result.criterion))
        return [f"best: #{result.best + 1} {best.label},", f"with {criterion} = {score}"]
    if len({candidate.kind for candidate in result.candidates}) > 1:
        return ["None is best:", "each loss measures its J in its own way."]
    return ["None is best:", f"no candidate gave a fit to rank by {criterion}."]


def _varying(candidates: list[Candidate]) -> set[str]:
    return {name for candidate in candidates for name in candidate.settings}


def _rows(screen: Screen, result: CompareResult) -> list[int]:
    """All, but of a long path of λ a few along it, and the best."""
    count, varying = len(result.candidates), _varying(result.candidates)
    if count > _MOST_PATH_ROWS and len(varying) == 1 and varying <= _OF_PENALTIES:
        return wording.spread(count, screen.sampled_rows(_MOST_PATH_ROWS), result.best or 0)
    return list(range(count))


def _columns(screen: Screen, result: CompareResult, rows: list[int]) -> list[Column]:
    candidates = [result.candidates[row] for row in rows]
    columns = [
        Column("#", [str(row + 1) for row in rows]),
        Column("candidate", [each.label for each in candidates], is_text=True),
    ]
    statuses = [each.status for each in candidates]
    if set(statuses) != {"fixed"}:
        columns.append(Column("status", statuses, is_text=True, spare=6 if set(statuses) == {"converged"} else 0))
    columns.append(screen.numbers("J", (each.cost for each in candidates)))
    if result.criterion == "cv_cost":
        columns.append(screen.numbers("held-out J", (each.cv_cost for each in candidates)))
    is_one_kind = len({each.kind for each in candidates}) == 1
    if result.criterion == "aic" or (is_one_kind and any(math.isfinite(each.aic) for each in candidates)):
        columns.append(screen.numbers("AIC", (each.aic for each in candidates), 0 if result.criterion == "aic" else 4))
    if _varying(candidates) & _OF_METHODS:
        columns.append(Column("steps", list(map(_steps, candidates)), spare=1))
    return columns + _parameter_columns(screen, result, candidates)


def _steps(candidate: Candidate) -> str:
    run = candidate.history
    return f"about {run.rounded_count:,}" if run and not run.is_count_exact else f"{candidate.iterations:,}"


def _parameter_columns(screen: Screen, result: CompareResult, candidates: list[Candidate]) -> list[Column]:
    """Their values where the candidates share a few, and otherwise how many each has."""
    heading, terms = result.heading, candidates[0].terms
    columns = []
    if "l1" in _varying(candidates):
        columns.append(Column("nonzero", [f"{each.size:,}" for each in candidates], spare=2))
    if any(each.terms != terms for each in candidates):
        title = "parameters" if heading.curve else "terms"
        columns.append(Column(title, [f"{len(each.terms):,}" for each in candidates], spare=2))
    elif len(terms) <= _MOST_SHOWN_PARAMETERS:
        titles = terms if heading.curve else map(theta_symbol, heading.parameters.symbols)
        for at, title in enumerate(titles):
            values = (math.nan if each.theta is None else each.theta[at] for each in candidates)
            columns.append(screen.numbers(title, values, 3))
    return columns
