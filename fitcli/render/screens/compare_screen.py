"""The screen of compare."""

import math
from collections.abc import Iterator
from itertools import compress

from fitcli.commands.compare import CompareResult
from fitcli.commands.ranking import CRITERIA, OF_METHODS, Candidate
from fitcli.errors import counted
from fitcli.render.screens import wording
from fitcli.render.terminal.screen import Screen, TableColumn
from fitcli.render.text import USUAL_DIGITS, number

_MEASURES_AT_THE_FOOT = ("r_squared", "adj_r_squared", "within_r_squared", "residual_sd", "deviance", "theta", "auc")
_ESTIMATE_DIGITS = 4  # as a printed table has them, unless --digits asks for others
_OF_PENALTIES = {"l1", "l2"}
_MOST_PATH_ROWS = 12
_MOST_SHOWN_PARAMETERS = 4


def show_comparison(screen: Screen, result: CompareResult) -> None:
    screen.begin("verdict")
    screen.items(_verdict(screen, result), " ", "bold")
    screen.begin("answer")
    if result.candidates[0].fit:
        _show_estimates(screen, result)
        return
    rows = _rows(screen, result)
    screen.gap()
    screen.table(_columns(screen, result, rows), None if result.best is None else rows.index(result.best))
    texts = [wording.rows_text(result.heading.rows)] * (len({each.rows for each in result.candidates}) == 1)
    if result.validation:
        texts.append(f"validated on {wording.rows_text(result.validation)}")
    if len(rows) < len(result.candidates):
        texts.append(f"{len(rows)} of {len(result.candidates):,} candidates; --format csv has them all")
    screen.items(texts, style="dim")


def _verdict(screen: Screen, result: CompareResult) -> list[str]:
    criterion = CRITERIA[result.criterion]
    if result.best is not None:
        best = result.candidates[result.best]
        score = screen.number(getattr(best, result.criterion))
        return [f"best: #{result.best + 1} {best.label},", f"with {criterion} = {score}"]
    if len({candidate.rows for candidate in result.candidates}) > 1:
        return ["None is best:", "the candidates were fitted to different rows."]
    if len({candidate.kind for candidate in result.candidates}) > 1:
        return ["None is best:", "each loss measures its J in its own way."]
    return ["None is best:", f"no candidate gave a fit to rank by {criterion}."]


def _rows(screen: Screen, result: CompareResult) -> list[int]:
    """The candidates to list. Of a long path of λ, only the best and a few along it are listed."""
    count, varying = len(result.candidates), result.varying
    if count > _MOST_PATH_ROWS and len(varying) == 1 and varying <= _OF_PENALTIES:
        return wording.spread(count, screen.sampled_rows(_MOST_PATH_ROWS), result.best or 0)
    return list(range(count))


def _columns(screen: Screen, result: CompareResult, rows: list[int]) -> list[TableColumn]:
    candidates = [result.candidates[row] for row in rows]
    columns = [
        TableColumn("#", [str(row + 1) for row in rows]),
        TableColumn("candidate", [each.label for each in candidates], is_text=True),
    ]
    statuses = [each.status for each in candidates]
    if set(statuses) != {"fixed"}:
        columns.append(TableColumn("status", statuses, is_text=True, spare=6 if set(statuses) == {"converged"} else 0))
    columns.append(screen.numbers("J", (each.cost for each in candidates)))
    if result.criterion == "cv_cost":
        columns.append(screen.numbers("held-out J", (each.cv_cost for each in candidates)))
    is_one_kind = len({each.kind for each in candidates}) == 1
    name = "aicc" if result.heading.curve else "aic"
    scores = [getattr(each, name) for each in candidates]
    if result.criterion == name or (is_one_kind and any(map(math.isfinite, scores))):
        columns.append(screen.numbers(CRITERIA[name], scores, 0 if result.criterion == name else 4))
    if len({each.rows for each in candidates}) > 1:
        columns.append(TableColumn("rows", [f"{each.rows:,}" for each in candidates]))
    if result.varying & OF_METHODS:
        columns.append(TableColumn("steps", list(map(_steps, candidates)), spare=1))
    return columns + _parameter_columns(screen, result, candidates)


def _steps(candidate: Candidate) -> str:
    run = candidate.history
    return f"about {run.rounded_count:,}" if run and not run.is_count_exact else f"{candidate.iterations:,}"


def _parameter_columns(screen: Screen, result: CompareResult, candidates: list[Candidate]) -> list[TableColumn]:
    """The values of the parameters if the candidates share a few, and otherwise how many each has."""
    heading, terms = result.heading, candidates[0].terms
    columns = []
    if "l1" in result.varying:
        columns.append(TableColumn("nonzero", [f"{each.size:,}" for each in candidates], spare=2))
    if any(each.terms != terms for each in candidates):
        title = "parameters" if heading.curve else "terms"
        columns.append(TableColumn(title, [f"{len(each.terms):,}" for each in candidates], spare=2))
    elif len(terms) <= _MOST_SHOWN_PARAMETERS:
        for at, title in enumerate(wording.parameter_labels(heading)):
            values = (math.nan if each.theta is None else each.theta[at] for each in candidates)
            columns.append(screen.numbers(title, values, 3))
    return columns


def _show_estimates(screen: Screen, result: CompareResult) -> None:
    """A column for each candidate, as a journal prints them. Those that don't fit go on in another table."""
    candidates = result.candidates
    screen.gap()
    numbers = [str(number) for number in range(1, len(candidates) + 1)]
    labels = TableColumn("candidate", [each.label for each in candidates], is_text=True)
    screen.table([TableColumn("#", numbers), labels], result.best)
    titles, *cells = zip(*_estimate_rows(screen, candidates), *_foot_rows(screen, result), strict=True)
    names = TableColumn("parameter" if result.heading.curve else "term", titles, is_text=True)
    for columns in screen.in_runs(names, [TableColumn(f"#{at}", own) for at, own in enumerate(cells, 1)]):
        filled = [any(row) for row in zip(*(column.cells for column in columns), strict=True)]
        screen.gap()
        screen.table([each._replace(cells=list(compress(each.cells, filled))) for each in (names, *columns)])
    screen.items(dict.fromkeys(_small_print(screen, candidates)), style="dim")


def _estimate_rows(screen: Screen, candidates: list[Candidate]) -> Iterator[list[str]]:
    """For each term a row of estimates, and under it one of their errors."""
    digits = _ESTIMATE_DIGITS if screen.digits == USUAL_DIGITS else screen.digits
    cells: dict[str, dict[int, tuple[str, str]]] = {}
    for at, candidate in enumerate(candidates):
        if candidate.fit and candidate.fit.table is not None:
            for term, (estimate, error) in zip(candidate.terms, candidate.fit.table[:, :2].tolist(), strict=True):
                in_brackets = "" if math.isnan(error) else f"({number(error, digits)})"
                cells.setdefault(term, {})[at] = number(estimate, digits, error), in_brackets
    for term, own in cells.items():
        estimates, errors = zip(*(own.get(at, ("", "")) for at in range(len(candidates))), strict=True)
        yield [term, *estimates]
        if any(errors):
            yield ["", *errors]


def _foot_rows(screen: Screen, result: CompareResult) -> Iterator[list[str]]:
    candidates = result.candidates
    fits = [(each.heading, each.fit) for each in candidates if each.heading and each.fit]
    for effect in dict.fromkeys(effect for heading, _ in fits for effect in heading.effects):
        yield [f"{effect} effects", *("yes" if effect in heading.effects else "" for heading, _ in fits)]
    if any(each.status != "converged" for each in candidates):
        yield ["status", *(each.status for each in candidates)]
    yield ["rows", *(f"{each.rows:,}" for each in candidates)]
    measures: dict[str, list[str]] = {}
    for key in _MEASURES_AT_THE_FOOT:
        for at, (heading, fit) in enumerate(fits):
            if (name := wording.measure_names(heading).get(key)) and math.isfinite(fit.metrics.get(key, math.nan)):
                measures.setdefault(name, [""] * len(fits))[at] = screen.brief(fit.metrics[key])
    yield from ([name, *cells] for name, cells in measures.items())
    if len({each.kind for each in candidates}) == 1:
        yield [CRITERIA[result.criterion], *(screen.number(getattr(each, result.criterion)) for each in candidates)]


def _small_print(screen: Screen, candidates: list[Candidate]) -> Iterator[str]:
    for candidate in candidates:
        heading, fit = candidate.heading, candidate.fit
        if heading and heading.covariance and fit and fit.uncertainty:
            yield f"in brackets: {heading.covariance.title}"
            if fit.uncertainty.clusters:
                yield f"clustered by {' and '.join(heading.roles['cluster'].categories)}"
            if fit.uncertainty.lags is not None:
                yield counted(fit.uncertainty.lags, "lag")
            yield from wording.cost_settings(screen, heading, fit.metrics)
