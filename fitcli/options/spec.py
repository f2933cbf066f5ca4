"""What is asked for: which model, by which method, from which data. It is checked before any data is seen.

Each builder gives every combination of the values given, since compare takes lists.
"""

from collections.abc import Mapping
from itertools import product
from typing import Any, NamedTuple

from fitcli.core.families.family import Family, Loss, LossSettings
from fitcli.core.families.registry import ALIASES, FAMILIES, LOSSES
from fitcli.core.penalty import Penalty
from fitcli.data.options import ReadOptions
from fitcli.data.table import Table
from fitcli.errors import UsageError
from fitcli.options.option import Given, flag, refuse
from fitcli.options.shared import PATH
from fitcli.progress import Progress, unwatched

USUAL_LEVEL = 0.95
# The options that name columns.
ROLES = ("target", "weights", "frequency", "sigma", "sigma_x", "offset", "trials", "by", "cluster", "cv_by", "where")
DIRECT = "direct"  # in place of a method's name, the first that the model has
LARGEST_PENALTY = 1e100
_NEED_ERRORS = ("se", "robust", "cluster", "anova", "test", "level", "ci")
_ONLY_DESCENT = ("alpha", "momentum", "batch_size", "no_scale")


class Source(NamedTuple):
    """Where the rows come from, and how they are written."""

    data: Any  # paths, a mapping of columns, or an Arrow stream
    options: ReadOptions = ReadOptions()
    progress: Progress = unwatched

    def open(self) -> Table:
        return Table.open(self.data, self.options, self.progress)


class Spec(NamedTuple):
    """One model, as the options describe it."""

    # The right side of the equation, as it was typed.
    formula: str | None = None
    features: tuple[str, ...] = ()
    degree: int = 1
    intercept: bool = True
    curve: str | None = None
    roles: Mapping[str, str] = {}  # the text of each option in ROLES that was given

    # The cost J.
    family_name: str | None = None  # None until it is chosen to suit the target
    loss_name: str | None = None  # None for the family's usual loss
    loss_settings: LossSettings = LossSettings()
    penalty: Penalty = Penalty()
    path: str | None = None  # "l1" or "l2", where that λ is to run over a range
    positive: str | None = None
    holds: tuple[str, ...] = ()
    bounds: tuple[str, ...] = ()
    share: tuple[str, ...] = ()  # the texts of --share

    # Errors and tests.
    errors: str = "classical"  # or "hc1", "hc3", "hac" or "cluster"
    lags: int | None = None  # of "hac"; None for as many as suit the rows
    weights_kind: str | None = None  # outside the linear family, "repeats" or "sampling" once the weights are known
    level: float = USUAL_LEVEL
    ci: str | None = None  # "profile" or "wald"; None until it is chosen to suit the model
    anova: bool = False
    derive: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    error_options: tuple[str, ...] = ()  # those that were given, each of which needs standard errors

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name or "linear"]

    @property
    def loss(self) -> Loss:
        family = self.family
        return LOSSES[family.name, self.loss_name or family.losses[0].name](self.loss_settings)

    def with_loss(self, loss: Loss) -> "Spec":
        return self._replace(loss_name=loss.name, loss_settings=loss.settings)


class Method(NamedTuple):
    """How to find the minimum. What is None is chosen to suit the model."""

    name: str | None = None
    alpha: float | None = None
    iters: int | None = None
    standardises: bool = True
    init: str | None = None
    momentum: float = 0.0
    batch_size: int | None = None
    seed: int = 0
    is_watched: bool = False  # its steps are to be traced or drawn

    @property
    def step_options(self) -> list[str]:
        """Those of its options that need a method that takes steps."""
        asked = {"--iters": self.iters is not None, "--init": self.init is not None, "--trace": self.is_watched}
        return [option for option, is_asked in asked.items() if is_asked]


def model_specs(given: Given) -> list[Spec]:
    if "sigma" in given:
        refuse(given, ["weights"], "together with --sigma")
    else:
        refuse(given, ["sigma_x"], "without --sigma", "it weighs the errors of x against those of y, so give both")
    if "terms" in given:
        refuse(given, ["features"], "together with --terms", "put all of a candidate's terms in its --terms")
    if "curve" in given:
        refuse(given, ["formula", "terms", "degree", "no_intercept", "l1", "l2"], "to a curve")
    else:
        refuse(given, ["bound"], "without --curve", "--hold fixes a parameter of any model")
    if "hold" in given:
        refuse(given, ["anova"], "together with --hold", "--test tests some parameters")
    if "l1" not in given and "l2" not in given:
        refuse(given, ["standardize"], "without --l1 or --l2", "descent standardises its columns anyway")
    if PATH in given.get("l1", ()) and PATH in given.get("l2", ()):
        raise UsageError("only one of --l1 and --l2 can be a path")
    roles = {role: given[role] for role in ROLES if role in given}
    shared = Spec(
        intercept="no_intercept" not in given,
        roles={role: texts if isinstance(texts, str) else ",".join(texts) for role, texts in roles.items()},
        family_name=_family(given),
        positive=given.get("positive"),
        holds=tuple(given.get("hold", ())),
        bounds=tuple(given.get("bound", ())),
        errors=_kind_of_errors(given),
        lags=given["se"][1] if "se" in given else None,
        level=given.get("level", USUAL_LEVEL),
        ci=given.get("ci"),
        share=tuple(given.get("share", ())),
        anova="anova" in given,
        derive=tuple(given.get("derive", ())),
        tests=tuple(given.get("test", ())),
        error_options=tuple(flag(name) for name in _NEED_ERRORS if name in given),
    )
    term_lists = [(terms,) for terms in given["terms"]] if "terms" in given else [tuple(given.get("features", ()))]
    right_sides = product(
        given.get("formula", [None]), term_lists, given.get("degree", [1]), given.get("curve", [None])
    )
    models = [
        shared._replace(formula=formula, features=features, degree=degree, curve=curve)
        for formula, features, degree, curve in right_sides
    ]
    return [
        model._replace(loss_name=loss, loss_settings=settings, penalty=penalty, path=path)
        for model, (loss, settings), (penalty, path) in product(models, _losses(given), _penalties(given))
    ]


def _kind_of_errors(given: Given) -> str:
    kind = given["se"][0] if "se" in given else "hc3" if "robust" in given else "classical"
    if "sigma" in given and (kind != "classical" or "cluster" in given):
        refuse(given, ["robust", "cluster", "se"], "together with --sigma, which says that the errors are known")
    if "cluster" in given:
        refuse(given, ["robust", "se"], "together with --cluster, whose errors are robust already")
        return "cluster"
    if kind != "hc3":
        refuse(given, ["robust"], f"together with --se {kind}", "--robust is --se hc3")
    return kind


def _family(given: Given) -> str | None:
    name = given.get("family", "logistic" if "trials" in given or "positive" in given else None)
    return ALIASES.get(name, name)


def _losses(given: Given) -> list[tuple[str | None, LossSettings]]:
    """--quantile and --delta each bring their own loss, if it is the only one or compare has a list."""
    tunings = {"quantile": "quantile", "delta": "huber"}
    names = list(given.get("loss", ()))
    for option, loss in tunings.items():
        if option in given and loss not in names:
            if len(names) == 1 and "loss" in given:
                refuse(given, [option], f"to --loss {names[0]}", f"to compare them, list {loss} in --loss too")
            names.append(loss)
    if "quantile" in names and "quantile" not in given:
        raise UsageError("--loss quantile needs --quantile", "as in --quantile 0.95")
    plain = LossSettings(has_trials="trials" in given)
    losses: list[tuple[str | None, LossSettings]] = []
    for name in names:
        tuning = next((option for option, loss in tunings.items() if loss == name and option in given), None)
        losses += [(name, plain._replace(**{tuning: value})) for value in given[tuning]] if tuning else [(name, plain)]
    return losses or [(None, plain)]


def _penalties(given: Given) -> list[tuple[Penalty, str | None]]:
    """A λ that is to run over a path stands at its largest until the data has been read."""
    penalties = []
    for l1, l2 in product(given.get("l1", [0.0]), given.get("l2", [0.0])):
        path = "l1" if l1 == PATH else "l2" if l2 == PATH else None
        l1, l2 = (LARGEST_PENALTY if strength == PATH else strength for strength in (l1, l2))
        penalty = Penalty(l1=l1, l2=l2, standardize="standardize" in given)
        penalties.append((penalty, path))
    return penalties


def method_specs(given: Given) -> list[Method]:
    """The options of descent go to gd alone, which they imply."""
    names = given.get("method", ["gd" if any(name in given for name in _ONLY_DESCENT) else None])
    if "gd" not in names:
        refuse(given, _ONLY_DESCENT, f"to --method {names[0]}", "use --method gd")
    methods = []
    for name in names:
        plain = Method(name, iters=given.get("iters"), is_watched="trace" in given)
        starts = given.get("init", [None])
        if name != "gd":
            methods += [plain._replace(init=init) for init in starts]
            continue
        plain = plain._replace(standardises="no_scale" not in given, seed=given.get("seed", 0))
        choices = product(
            given.get("alpha", [None]), given.get("momentum", [0.0]), given.get("batch_size", [None]), starts
        )
        methods += [
            plain._replace(alpha=alpha, momentum=momentum, batch_size=size, init=init)
            for alpha, momentum, size, init in choices
        ]
    return methods


def _refuse_lists(given: Given, names: tuple[str, ...]) -> None:
    for name in names:
        if len(given.get(name, ())) > 1:
            raise UsageError(f"{flag(name)} takes one value here", "fitcli compare takes several")


def single_model(given: Given) -> Spec:
    _refuse_lists(given, ("formula", "curve", "degree", "loss", "quantile", "delta", "l1", "l2"))
    spec, *others = model_specs(given)
    if others:
        raise UsageError("choose one of --quantile and --delta", "fitcli compare takes both")
    if spec.path:
        raise UsageError(f"--{spec.path} {PATH} can't apply here", f"use fitcli compare --{spec.path} {PATH} --cv 5")
    return spec


def single_method(given: Given) -> Method:
    if "batch_size" not in given:
        refuse(given, ["seed"], "without --batch-size, as nothing else is random")
    _refuse_lists(given, ("method", "alpha", "momentum", "batch_size", "init"))
    return method_specs(given)[0]
