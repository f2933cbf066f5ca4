from typing import TYPE_CHECKING, Annotated

from fitcli import limits
from fitcli.cli import values
from fitcli.cli.options import (
    DescentOptions,
    Files,
    InputOptions,
    MethodName,
    ModelOptions,
    OutputOptions,
    Thetas,
    option,
)
from fitcli.cli.output import Output
from fitcli.errors import UsageError

if TYPE_CHECKING:
    from fitcli.commands.compare import Entry
    from fitcli.fitting.spec import Method, ModelRequest
    from fitcli.render.terminal.screen import Screen

EXAMPLES = (
    "fitcli compare data.csv --alpha 0.001,0.01,0.1",
    "fitcli compare data.csv --degree 1:6 --cv 5",
    "fitcli compare data.csv --terms x --terms 'x + log(z)'",
    "fitcli compare data.csv --theta 1.5,0.1 --theta 1.9,0.6",
)


def compare(
    *,
    files: Files = None,
    model: ModelOptions,
    terms: Annotated[
        list[str] | None, option("Model", "--terms", "TERMS", "One candidate's features. Repeatable.")
    ] = None,
    cv: Annotated[str | None, option("Model", "--cv", "K", "Rank by the J of held-out rows, in K folds.")] = None,
    method: MethodName = None,
    descent: DescentOptions,
    theta: Thetas = None,
    reading: InputOptions,
    showing: OutputOptions,
) -> None:
    """Set methods, step sizes, starts, models or fixed lines side by side.

    --method, --alpha, --momentum, --batch-size, --degree, --l2 and --loss take lists joined by commas,
    and --terms and --init repeat. Every combination is a candidate.
    """
    from fitcli.cli import requests
    from fitcli.commands.compare import compare, compare_lines
    from fitcli.render.documents import results as documents

    with Output(showing) as output:
        source = requests.input_request(files, reading, output.progress)
        if theta:
            values.refuse(
                "to fixed lines, which are not fitted", terms=terms, cv=cv, method=method, **descent._asdict()
            )
            result = compare_lines(source, requests.single_model(model), theta, output.has_plots)
        else:
            if cv is None and descent.batch_size is None:
                values.refuse("without --cv or --batch-size, as nothing else is random", seed=descent.seed)
            models = requests.model_requests(model, terms)
            varies = values.given(
                alpha=descent.alpha, momentum=descent.momentum, batch_size=descent.batch_size, init=descent.init
            )
            if method is None and len(models) == 1 and not varies:
                method = "normal,gd" if models[0].family == "linear" else "newton,gd"
            methods = requests.methods(method, descent, models[0])
            if len(models) * len(methods) > limits.CANDIDATES:
                raise UsageError(
                    f"that is {len(models) * len(methods):,} candidates; the limit is {limits.CANDIDATES:,}"
                )
            folds = values.one(cv, "--cv", values.whole(2, limits.GROUPS)) or 0
            result = compare(source, _entries(models, methods), folds, requests.seed(descent), output.has_plots)

        def table(screen: "Screen") -> None:
            from fitcli.render.screens.compare import show_comparison

            show_comparison(screen, result, not model.no_intercept, output.has_plots)

        output.report(
            table, lambda: documents.compare_json(result), lambda: documents.compare_csv(result, output.verbatim)
        )
        output.conclude(result.notices)


def _entries(models: "list[ModelRequest]", methods: "list[Method]") -> "list[Entry]":
    """Each candidate is labelled by the settings in which it differs from the others."""
    from fitcli.commands.compare import Entry

    pairs = [(model, method) for model in models for method in methods]
    settings = [
        {
            "": " + ".join(model.features),
            "degree=": model.degree,
            "loss=": model.loss,
            "l2=": model.l2,
            " ": method.name,
        }
        | {"alpha=": method.alpha, "init=": method.init}
        | ({"momentum=": method.momentum, "batch=": method.batch_size} if method.name == "gd" else {})
        for model, method in pairs
    ]
    entries = []
    for (model, method), own in zip(pairs, settings, strict=True):
        words = [
            prefix + (f"{value:g}" if isinstance(value, float) else str(value))
            for prefix, value in own.items()
            if value is not None and any(other.get(prefix, value) != value for other in settings)
        ]
        entries.append(Entry(" ".join(map(str.strip, words)) or method.name or "fit", model, method))
    return entries
