"""What explore keeps track of: a θ, the way it came, and the method of its next step. Each key is one method here."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from fitcli.arrays import Array
from fitcli.commands.descents import Descents, with_named_start
from fitcli.commands.landscape import Landscape, Surface, gradient_at, require_precision
from fitcli.commands.plot_data import PlotData
from fitcli.core.solvers.driver import History
from fitcli.dataset.design import Design
from fitcli.dataset.read import read
from fitcli.errors import FitError, UsageError
from fitcli.fitting.gradient_descent import Descent, Iterate
from fitcli.fitting.methods import settle_methods, solve
from fitcli.fitting.models import build_model, model_class
from fitcli.fitting.models.base import Model
from fitcli.fitting.planning import plan_models
from fitcli.fitting.summary import Heading
from fitcli.options.option import Given, declared, refuse
from fitcli.options.shared import METHODS, DescentOptions
from fitcli.options.spec import Method, Source, Spec, single_method, single_model
from fitcli.rounding import multiple, round_step

RULES = ("batch", "Adaline", "momentum", "Newton")
# The options whose values explore may change. The command that repeats a run gives them afresh.
STEERED = ("param", "hold", "loss", "delta", "quantile", "method", *declared(DescentOptions))

_USUAL_MOMENTUM = 0.9
_WATCHABLE = 0.2  # of the safe α, which may arrive in one step
_ALPHAS = [float(f"{rung}e{power}") for power in range(-60, 60) for rung in (1, 1.5, 2, 3, 5, 7)]
_ARROW_STEPS = 50  # at most so many presses cross a map
_ENDLESS = 10**9  # steps; asking for a count makes descent take every one, at a fixed α
_MOST_TRAIL = 1000  # points, at which every other one is dropped
_ENDINGS = {
    "converged": "at a minimum, to 6 digits",
    "diverged": "diverged: each step overshoots by more; lower α and reset",
    "separated": "J has no minimum: it falls for ever as θ grows",
}


class _CurrentRun(NamedTuple):
    """The steps since θ was last moved by hand, or a setting changed."""

    model: Model
    method: Method  # with its start, and the steps so far as `iters`
    iterates: Iterator[Iterate] | None = None  # None where θ was not reached by steps


class Explorer:
    """Only the chosen parameters move. The others are held, at their fitted values unless --hold gives some."""

    def __init__(self, source: Source, given: Given) -> None:
        refuse(given, ["iters"], "to explore, where a key takes each step")
        refuse(given, ["bound"], "to explore, as descent keeps to no bounds")
        spec, method, table = single_model(given), single_method(given), source.open()
        (spec,), plan = plan_models(table, [spec])
        dataset = read(table, plan._replace(rows=True, few_passes=False, writes_out=True, sample=True))
        whole = build_model(spec, Design.of(dataset))
        if not whole.has_direct_method:
            raise UsageError(f"explore can't apply to {whole.described(spec)}", "use fewer terms")
        require_precision(whole)
        self.notices, self.indices = whole.notices, _chosen(whole, given.get("param", []))
        spec = spec._replace(holds=_holds(whole, self.indices))
        self._design, self._specs = whole.design, _with_each_loss(spec, whole)
        self._models: dict[int, Model] = {} if spec.holds else {0: whole}
        self._loss_number = 0

        method = with_named_start(method, whole, self.indices)
        self._start = self.model.start(method.init)
        self._chosen_alpha = method.alpha
        self._momentum, self._batch_size = method.momentum or _USUAL_MOMENTUM, method.batch_size or 1
        self.method = method._replace(name=method.name or "gd", init=None)
        if method.name:
            settle_methods([self.method], type(self.model), spec)
        self.reset()
        self._redraw()

    # What is on view

    @property
    def model(self) -> Model:
        """The model under the present loss."""
        if self._loss_number not in self._models:
            self._models[self._loss_number] = build_model(self._specs[self._loss_number], self._design)
        return self._models[self._loss_number]

    @property
    def rule(self) -> str:
        if self.method.name != "gd":
            return "Newton"
        return "Adaline" if self.method.batch_size else "momentum" if self.method.momentum else "batch"

    @property
    def theta(self) -> Array:
        return self._trail[-1].theta

    @property
    def cost(self) -> float:
        return self._trail[-1].cost

    @property
    def gradient(self) -> Array:
        """On the map that descent follows, so that a batch step there is -α times this."""
        gradient = gradient_at(self.model, self.model.working(self.theta))
        if coordinates := self.descents.maps[-1].coordinates:
            gradient = coordinates.raw.transposed(gradient) / coordinates.scale
        return np.asarray(gradient[self.indices])

    @property
    def steps(self) -> int:
        return self._trail[-1].number

    @property
    def trail(self) -> History:
        numbers, costs, thetas, _ = zip(*self._trail, strict=True)
        return History(np.array(numbers), np.array(costs), np.array(thetas))

    # Moving θ by hand

    def _place_at(self, theta: Array, message: str = "") -> None:
        self._trail, self.message = [Iterate(0, self._cost_at(theta), theta)], message
        self._run = _CurrentRun(self.model, Method("gd", iters=0, init=_as_text(theta)))

    def _cost_at(self, theta: Array) -> float:
        return self.model.objective.cost(self.model.working(theta))

    def reset(self) -> None:
        self._place_at(self._start)

    def move_to(self, surface: Surface, place: Array) -> None:
        """Moves θ to the round place on a map that is nearest to `place`."""
        rounded = [
            multiple(round(min(max(at, low), high) / step), step)
            for at, (low, high), step in zip(
                np.nan_to_num(place).tolist(), surface.ends.T.tolist(), _strides(surface), strict=True
            )
        ]
        self._place_at(surface.moved(self.model.parameters.with_held(np.nan_to_num(self.theta)), np.array(rounded)))

    def nudge(self, across: int, up: int) -> None:
        """Moves θ by an arrow key, on the map that descent follows."""
        surface = self.descents.maps[-1]
        moves = np.array([across, up] if len(self.indices) == 2 else [across + up])
        place = surface.place(self.theta)
        self.move_to(surface, place + moves * _strides(surface))

    def jump(self) -> None:
        """Moves θ to the answer of the direct method."""
        minimum = self.model.true_minimum
        if minimum is None:
            missing = self.model.missing_minimum
            self.message = missing.message if missing else "no minimum was found"
            return
        self._place_at(minimum.theta, f"the direct answer, by {METHODS[minimum.method]}")
        self._run = _CurrentRun(self.model, Method(minimum.method))

    # Settings

    def change_alpha(self, way: int) -> None:
        """Moves α up or down to the next round value. A `way` of 0 chooses one that suits the other settings."""
        alpha = self.method.alpha or 1.0
        higher = next((each for each in _ALPHAS if each > alpha), alpha)
        lower = next((each for each in reversed(_ALPHAS) if each < alpha), alpha)
        self._chosen_alpha = {1: higher, -1: lower, 0: None}[way]
        self._settle_alpha()

    def switch_scaling(self) -> None:
        self.method = self.method._replace(standardises=not self.method.standardises)
        self._redraw()

    def choose(self, rule: str) -> None:
        """Switches to one of RULES. For a curve, Newton's method is that of Levenberg and Marquardt."""
        method = self.method._replace(
            name=("lm" if self.model.curve else "newton") if rule == "Newton" else "gd",
            momentum=self._momentum if rule == "momentum" else 0.0,
            batch_size=self._batch_size if rule == "Adaline" else None,
        )
        if method.batch_size and (self.model.curve or not self.model.family.has_one_predictor):
            self.message = f"Adaline can't apply to {self.model.described(self.model.spec)}"
            return
        self.method = method
        self._settle_alpha()

    def change_loss(self) -> None:
        if len(self._specs) == 1:
            self.message = "this model has no other loss"
            return
        self._loss_number = (self._loss_number + 1) % len(self._specs)
        self._place_at(self.theta if np.isfinite(self.cost) else self._start)
        self._redraw()

    def _redraw(self) -> None:
        """Maps for the present loss and scaling, which hold the start and, unless it is far off, θ."""
        model = self.model
        runs = {"start": History.at(self._start, self._cost_at(self._start))}
        if self.cost < 10 * runs["start"].costs[0]:
            runs["now"] = History.at(self.theta, self.cost)
        descents = Descents.of(model, runs, PlotData.of(model))
        self.descents = descents.with_maps(model, self.method._replace(name="gd"), self.indices)
        self.heading = Heading.of(model)
        self._settle_alpha()

    def _settle_alpha(self) -> None:
        """Sets α for the present settings, and the limit past which batch descent diverges, if that is known."""
        self.alpha_limit, alpha, self.message = None, self._chosen_alpha, ""
        if self.method.name == "gd" and "gd" in self.model.methods:
            sizes = Descent(self.model, self.method._replace(alpha=1.0, init=_as_text(self._start))).step_sizes
            alpha = alpha or min(_ALPHAS, key=lambda each: abs(np.log(each / (_WATCHABLE * sizes.safe))))
            is_known = self.model.true_minimum and not sizes.is_noisy and 0 < sizes.stable < np.inf
            self.alpha_limit = sizes.stable if is_known else None
        self.method = self.method._replace(alpha=alpha)

    # Steps

    def step(self) -> bool:
        """Whether more steps can follow this one."""
        if self._run.iterates is None or self._run.method._replace(init=None, iters=None) != self.method:
            if not np.isfinite(self.cost):
                self.message = "J has no finite value here: move θ, or reset"
                return False
            try:
                self._run = self._new_run()
            except FitError as error:
                self.message = str(error)
                return False
        assert self._run.iterates is not None
        if (iterate := next(self._run.iterates, None)) is None:
            self.message = self.message or "no step lowers J from here"
            return False
        number = self.steps + iterate.number - (self._run.method.iters or 0)
        self._run = self._run._replace(method=self._run.method._replace(iters=iterate.number))
        if len(self._trail) >= _MOST_TRAIL:
            del self._trail[_MOST_TRAIL // 2 :: 2]
        self._trail.append(iterate._replace(number=number))
        self.message = _ENDINGS.get(iterate.status, "J has all but stopped falling") if iterate.status else ""
        return iterate.status is None

    def _new_run(self) -> _CurrentRun:
        """Starts a run from θ as it is, with no velocity."""
        model, method = self.model, self.method._replace(init=_as_text(self.theta), iters=0)
        if method.name not in model.methods:
            raise UsageError(f"steps can't settle on {model.described(model.spec)}; d gives the answer")
        if method.name == "gd":
            iterates = Descent(model, method._replace(iters=_ENDLESS)).one_by_one()
        else:
            iterates = _iterates_of(model, Method(method.name, init=method.init, is_watched=True))
        if status := next(iterates).status:
            raise UsageError(_ENDINGS.get(status, "no step lowers J from here"))
        return _CurrentRun(model, method, iterates)

    def command(self) -> list[str]:
        """The command that ends at the present θ, with its options from STEERED: cost for a θ placed by hand."""
        model, method = self._run.model, self._run.method
        spec, is_guess, is_descent = model.spec, method.iters == 0, method.name == "gd"
        values: dict[str, object] = {
            "--loss": spec.loss.name != model.family.losses[0].name and spec.loss.name,
            "--delta": model.loss.settings.delta if is_guess else spec.loss_settings.delta,
            "--quantile": spec.loss_settings.quantile,
        }
        if is_guess:
            values["--theta"] = method.init
        else:
            takes_steps = method.name in model.stepping_methods
            values |= {
                "--hold": ",".join(spec.holds),
                "--method": method.name,
                "--alpha": is_descent and method.alpha,
                "--momentum": is_descent and method.momentum,
                "--batch-size": is_descent and method.batch_size,
                "--seed": is_descent and method.batch_size and method.seed,
                "--init": takes_steps and method.init,
                "--iters": takes_steps and method.iters,
            }
        words = [word for option, value in values.items() if value for word in (option, str(value))]
        return ["cost" if is_guess else "fit", *words, *["--no-scale"] * (is_descent and not method.standardises)]


def _chosen(model: Model, names: list[str]) -> list[int]:
    """The parameters that move: by default the first two that are not held."""
    indices = list(map(model.parameters.find, names)) or np.flatnonzero(model.parameters.is_free)[:2].tolist()
    if not 0 < len(indices) <= 2:
        raise UsageError("explore moves one parameter or two", "name each with --param")
    if len({*indices} - {*model.parameters.held}) < len(indices):
        raise UsageError("a parameter can be explored or held only once")
    return indices


def _holds(model: Model, indices: list[int]) -> tuple[str, ...]:
    """The values of the other parameters as --hold takes them, so that fit can be given the very same model."""
    theta = model.parameters.with_held(Landscape(model, indices, model.true_minimum, {}).theta.hi)
    names = model.names if model.curve else model.parameters.symbols
    return tuple(f"{name}={_as_text(theta[[at]])}" for at, name in enumerate(names) if at not in indices)


def _with_each_loss(spec: Spec, model: Model) -> list[Spec]:
    """The spec, and then the same with each other loss that can apply and needs no setting."""
    specs = [spec]
    for loss in model.family.losses:
        if loss.name not in (spec.loss.name, "quantile") and "trials" not in spec.roles:
            with suppress(UsageError):
                model_class(other := spec.with_loss(loss()), model.design.formula)
                specs.append(other)
    return specs


def _iterates_of(model: Model, method: Method) -> Iterator[Iterate]:
    """A method that needs few steps takes them all at once."""
    solution = solve(model, method)
    if (run := solution.history) is None:
        raise UsageError(solution.failure.message if solution.failure else "this method takes no steps")
    for number, cost, theta in zip(run.numbers.tolist(), run.costs.tolist(), run.thetas, strict=True):
        yield Iterate(number, cost, theta, solution.status if number == run.numbers[-1] else None)


def _strides(surface: Surface) -> list[float]:
    """How far an arrow moves along each axis."""
    return [round_step(high - low, _ARROW_STEPS) for low, high in surface.ends.T.tolist()]


def _as_text(theta: Array) -> str:
    """Writes θ with every digit, as --init takes it."""
    return ",".join(repr(value + 0.0).removesuffix(".0") for value in theta.tolist())
