"""Groups of options as requests. Each function gives every combination, since compare takes lists."""

import codecs
import sys
from itertools import product

from fitcli import limits
from fitcli.cli.files import check_outputs
from fitcli.cli.options import DescentOptions, InputOptions, ModelOptions
from fitcli.cli.values import choice, each, given, one, real, refuse, whole
from fitcli.data.cells import dates
from fitcli.data.options import ReadOptions
from fitcli.errors import UsageError, quote
from fitcli.fitting.spec import Input, Method, ModelRequest
from fitcli.progress import Progress

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "spaces": " ", "comma": ",", "semicolon": ";", "bar": "|"}


def read_options(options: InputOptions) -> ReadOptions:
    delimiter = options.delimiter and _DELIMITER_NAMES.get(options.delimiter.lower(), options.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0'):
        raise UsageError(f"--delimiter needs one ASCII character, tab or space, not {quote(delimiter)}")
    if options.encoding is not None:
        try:
            codecs.lookup(options.encoding)
            "".encode(options.encoding)
        except (LookupError, ValueError) as error:
            raise UsageError(
                f"there is no --encoding {quote(options.encoding)}", "try cp1252, latin-1 or utf-16"
            ) from error
    if options.date_format is not None:
        dates.grammars(options.date_format)
    skip, missing = (
        one(options.skip, "--skip", whole(0)),
        tuple(dict.fromkeys(text.strip() for text in options.na or ())),
    )
    return ReadOptions(**options._asdict())._replace(
        delimiter=delimiter,
        skip=skip,
        na=missing,
        not_na=tuple(options.not_na or ()),
        table=one(options.table, "--table", whole(1)),
    )


def with_missing(options: InputOptions, spellings: tuple[str, ...]) -> InputOptions:
    return options._replace(na=[*(options.na or ()), *spellings])


def input_request(files: list[str] | None, options: InputOptions, progress: Progress) -> Input:
    paths = tuple(files or ["-"])
    if "-" in paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("there is no data to read", "name a file, or pipe one in")
    if paths.count("-") > 1:
        raise UsageError("standard input can be read only once")
    check_outputs(paths)
    return Input(paths, read_options(options), progress)


def model_requests(options: ModelOptions, term_lists: list[str] | None = None) -> list[ModelRequest]:
    family = options.family or "linear"
    losses = each(options.loss, "--loss", choice("log", "squared"))
    if family == "linear":
        refuse("to a linear model", "add --family logistic", positive=options.positive, loss="log" in losses)
    else:
        refuse("to a logistic model", "use --weights", sigma=options.sigma)
    if options.sigma is not None:
        refuse("together with --sigma", weights=options.weights)
    if term_lists:
        refuse("together with --terms", "put all of a candidate's terms in its --terms", features=options.features)
    for name in ("weights", "sigma"):
        if getattr(options, name) == "":
            raise UsageError(f"--{name} needs a term")
    choices = product(
        [(terms,) for terms in term_lists] if term_lists else [tuple(options.features or ())],
        each(options.degree, "--degree", whole(1, limits.POWER)) or [1],
        losses or ["squared" if family == "linear" else "log"],
        each(options.l2, "--l2", real("a number from 0 to 1e100", lambda value: 0 <= value < 1e100)) or [0.0],
    )
    return [
        ModelRequest(
            options.target,
            features,
            degree,
            not options.no_intercept,
            family,
            loss,
            l2,
            options.positive,
            options.weights,
            options.sigma,
        )
        for features, degree, loss, l2 in choices
    ]


def methods(names: str | None, options: DescentOptions, model: ModelRequest, needs_steps: bool = False) -> list[Method]:
    """The descent options go to the methods that take them, and must have at least one."""
    only_gd = {
        "alpha": options.alpha,
        "momentum": options.momentum,
        "batch_size": options.batch_size,
        "no_scale": options.no_scale,
    }
    iterative = {"iters": options.iters, "init": options.init, "trace": needs_steps}
    is_linear = model.family == "linear"
    chosen: list[str | None] = [*each(names, "--method", choice("normal", "gd", "newton"))]
    if not chosen:
        chosen = ["gd" if given(**only_gd) or (is_linear and given(**iterative)) else None]
    if "normal" in chosen and not is_linear:
        raise UsageError(
            "--method normal can't apply to a logistic model, which has no normal equation", "use newton or gd"
        )
    if "gd" not in chosen:
        refuse(f"to --method {chosen[0]}", "use --method gd", **only_gd, **iterative if is_linear else {})
    iters = one(options.iters, "--iters", whole(0))
    starts: list[str | None] = [*(options.init or ())] or [None]
    alphas: list[float | None] = [*each(options.alpha, "--alpha", real("a number above 0", lambda value: value > 0))]
    momenta = each(
        options.momentum, "--momentum", real("a number from 0 up to but not 1", lambda value: 0 <= value < 1)
    )
    sizes: list[int | None] = [*each(options.batch_size, "--batch-size", whole(1))]
    found = []
    for name in chosen:
        if name == "gd":
            found += [
                Method(name, alpha, iters, not options.no_scale, init, momentum, size, seed(options))
                for alpha, momentum, size, init in product(alphas or [None], momenta or [0.0], sizes or [None], starts)
            ]
        else:
            found += [Method(name)] if is_linear else [Method(name, iters=iters, init=init) for init in starts]
    return found


def seed(options: DescentOptions) -> int:
    return one(options.seed, "--seed", whole(0)) or 0


def single_model(options: ModelOptions) -> ModelRequest:
    first, *others = model_requests(options)
    if others:
        raise UsageError("--degree, --loss and --l2 take one value here", "fitcli compare takes lists")
    return first


def single_method(name: str | None, options: DescentOptions, model: ModelRequest, needs_steps: bool = False) -> Method:
    if options.batch_size is None:
        refuse("without --batch-size, as nothing else is random", seed=options.seed)
    first, *others = methods(name, options, model, needs_steps)
    if others:
        raise UsageError(
            "--method, --alpha, --momentum, --batch-size and --init take one value here", "fitcli compare takes lists"
        )
    return first
