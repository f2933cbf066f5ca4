"""Charts of the candidates of a comparison."""

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.compare import CompareResult
from fitcli.commands.plot_data import PlotData
from fitcli.commands.ranking import CRITERIA, OF_METHODS, Candidate
from fitcli.render.charts.axes import Axis, log_axis
from fitcli.render.charts.chart import MOST_STYLES, Chart, Series, headed
from fitcli.render.charts.cost_charts import cost_axis, steps_chart
from fitcli.render.charts.data_charts import agreement_chart, is_of_one_variable, lines_chart
from fitcli.render.charts.descent_charts import path_charts
from fitcli.render.charts.group_charts import lines_overlap, panels_for
from fitcli.render.charts.tracing import Subject
from fitcli.render.screens import wording

_AXIS_SETTINGS = {"l1": "lasso λ", "l2": "ridge λ", "degree": "degree"}  # the settings that can be an axis
_FEW_LINES = 6  # up to so many λ, their lines over the rows say more than their coefficients
_MOST_NAMED_PATHS = 6
_MOST_PATHS = 60
_MOST_SCORED_TERMS = 500  # as the work grows with their square


def compare_charts(result: CompareResult, number: wording.Digits) -> list[Chart]:
    """The charts of a comparison, with equations if the candidates are a few fits of one model."""
    if len(result.candidates) > wording.MOST_FIGURE_EQUATIONS or result.varying & {"terms", "degree"}:
        return _charts(result)
    thetas = {f"#{at}": each.theta for at, each in enumerate(result.candidates, 1) if each.theta is not None}
    return headed(_charts(result), wording.labelled_equations(result.heading, thetas, number))


def _charts(result: CompareResult) -> list[Chart]:
    """Draws what the candidates differ in: their descents, their criterion along λ or degree, or their lines."""
    if result.descents:
        return path_charts(result.descents)
    candidates, varying = result.candidates, result.varying
    if varying <= OF_METHODS and result.criterion == "cost" and any(each.history for each in candidates):
        return [_descent_chart(candidates)]
    subjects = [
        Subject(f"#{number} {each.label}", each.plot_data, each.point)
        for number, each in enumerate(candidates, 1)
        if each.plot_data and each.point is not None
    ]
    lines = [lines_chart(subjects, shares_rows=True)] if _share_one_variable(subjects) else []
    if len({each.kind for each in candidates}) > 1:  # costs that may not be ranked share no axis
        return lines or ([agreement_chart(subjects[:MOST_STYLES])] if subjects else [])
    if setting := _main_setting(candidates):
        if setting == "degree" and lines and lines_overlap(lines[0]):
            lines = [lines[0]._replace(panels=panels_for([each.label for each in subjects], shares_rows=True))]
        is_path = varying == {setting} and setting != "degree" and (len(subjects) > _FEW_LINES or not lines)
        paths = _paths_chart(result, setting) if is_path else None
        extras = [paths] if paths else [chart._replace(is_optional=True) for chart in lines]
        return [_criterion_chart(result, setting), *extras]
    if lines and result.criterion != "cv_cost":
        return lines
    return [*lines, _criterion_chart(result, None)]


def _share_one_variable(subjects: list[Subject]) -> bool:
    if not 0 < len(subjects) < MOST_STYLES or not all(is_of_one_variable(each.data) for each in subjects):
        return False
    return len({each.data.features[0].name for each in subjects}) == 1


def _descent_chart(candidates: list[Candidate]) -> Chart:
    runs = [(f"#{number} {each.label}", each.history) for number, each in enumerate(candidates, 1) if each.history]
    least = candidates[0].least_cost
    share_a_floor = all(each.least_cost == least and each.status != "stalled" for each in candidates)
    chart = steps_chart(runs[:MOST_STYLES], least if share_a_floor and len(runs) > 1 else None)
    return chart._replace(caption=f"the first {MOST_STYLES} of {len(runs)} runs") if len(runs) > MOST_STYLES else chart


def _main_setting(candidates: list[Candidate]) -> str | None:
    """The setting that takes the most values, of those that every candidate has."""
    counts = {
        name: len({each.settings[name] for each in candidates})
        for name in _AXIS_SETTINGS
        if all(name in each.settings for each in candidates)
    }
    return max(counts, key=counts.__getitem__, default=None)


def _setting_axis(candidates: list[Candidate], setting: str | None) -> tuple[Axis, Array]:
    """The axis of a setting, and the place of each candidate on it."""
    if setting is None:
        return Axis("candidate #", "whole"), np.arange(1.0, len(candidates) + 1)
    values = np.array([each.settings[setting] for each in candidates], float)
    return Axis(setting, "whole") if setting == "degree" else log_axis(_AXIS_SETTINGS[setting], values), values


def _criterion_chart(result: CompareResult, setting: str | None) -> Chart:
    """The criterion of each candidate, against the setting that varies most, or else against its number."""
    candidates = result.candidates
    x, places = _setting_axis(candidates, setting)
    field, name = "training_cost" if result.criterion == "cost" else result.criterion, CRITERIA[result.criterion]
    scores = np.array([getattr(each, field) for each in candidates])
    families: dict[str, list[int]] = {}  # the candidates that differ only in that setting
    for at in np.argsort(places, kind="stable").tolist():
        others = [f"{key}={value}" for key, value in candidates[at].settings.items() if setting and key != setting]
        families.setdefault(" ".join(others), []).append(at)
    series = [
        Series("scores" if setting else "data", places[members], scores[members], label, index)
        for index, (label, members) in enumerate(families.items())
    ]
    if len(series) == 1 and result.criterion == "cv_cost":
        (members,), name = families.values(), "J"
        training = np.array([candidates[at].training_cost for at in members])
        series = [series[0]._replace(y=training, label="training"), series[0]._replace(label="held out", index=1)]
    y = Axis(name) if field in ("aic", "aicc") else cost_axis(name, np.concatenate([each.y for each in series]), 10)
    if result.best is not None and result.criterion != "cost":
        series.append(Series("best", places[[result.best]], scores[[result.best]], "best"))
    return Chart(x, y, series)


def _paths_chart(result: CompareResult, setting: str) -> Chart | None:
    """Each coefficient against λ, times the SD of its term so that their units don't decide which looks large."""
    x, places = _setting_axis(result.candidates, setting)
    fitted = [at for at in np.argsort(places).tolist() if result.candidates[at].theta is not None]
    data = result.candidates[fitted[0]].plot_data if len(fitted) > 1 else None
    if data is None:
        return None
    thetas = np.nan_to_num(np.array([result.candidates[at].theta for at in fitted])).T
    width = data.sample.x.width
    slopes = [at for at in range(len(thetas)) if at % width or not data.transform.formula.intercept]
    paths = thetas[slopes] * _spreads(data)[np.array(slopes, int) % width, None]
    largest = np.argsort(-np.abs(paths).max(axis=1), kind="stable")[:_MOST_PATHS].tolist()
    names = result.candidates[0].terms
    named = [
        Series("line", places[fitted], paths[at], names[slopes[at]], index)
        for index, at in enumerate(largest[:_MOST_NAMED_PATHS])
    ]
    faint = [Series("guide", places[fitted], paths[at]) for at in largest[_MOST_NAMED_PATHS:]]
    series = [*faint, *named]
    if result.best is not None and result.criterion != "cost" and named:
        series.insert(0, Series("choice", places[[result.best] * 2], np.array([paths.min(), paths.max()]), "best λ"))
    caption = f"the {len(named)} largest of {len(slopes):,} are named" if len(named) < len(slopes) else ""
    return Chart(x, Axis("θ times its term's SD"), series, caption=caption)


def _spreads(data: PlotData) -> Array:
    """The SD of each term in the sample, which is that of the linear predictor when its θ alone is 1."""
    x, rows = data.sample.x, len(data.sample.y)
    if x.width <= _MOST_SCORED_TERMS:
        return np.asarray(x.times(data.transform.basis().to_working(np.eye(x.width))).std(axis=-1))
    # Working columns are the terms less their origins, so their SD is the same but for powers and products.
    shares = np.full(rows, 1 / rows)
    return np.asarray(np.sqrt(np.maximum(x.mapped(np.square).weigh(shares) - x.weigh(shares) ** 2, 0)))
