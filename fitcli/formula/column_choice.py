"""Which column a name means, and which are the target and the features where the user names none."""

import re
from collections.abc import Collection

from fitcli.data.columns import VALUES, Column, Columns, kinds_of, why_not_numeric, with_cells
from fitcli.data.options import ReadOptions
from fitcli.data.sources import ENCODING_HINT, is_undecodable
from fitcli.errors import DataError, FitError, UsageError, listed, quote
from fitcli.formula.expression import ROW, Expression
from fitcli.formula.terms import Factor, Roles, Term, Variable, variable_of


def find_column(text: str, columns: Columns) -> Column:
    """By its name, which may be in backticks, or by its position."""
    bare = text.strip()
    if len(bare) > 1 and bare[0] == bare[-1] == "`":
        bare = bare[1:-1]
    if found := columns.named(text) or columns.find(bare) or columns.find_late(bare.strip()):
        return usable(found, columns.source)
    raise _unknown(bare.strip(), columns)


def look_past_words(columns: Columns) -> None:
    """Take a column of values to be one even if most of its first cells are a few words, such as "timeout".

    This is for --where, which may well turn those rows away. If it does not, each is a bad cell.
    """
    options = ReadOptions()
    for position, column in enumerate(columns.all):
        if column.kind == "text":
            distinct = list(dict.fromkeys(column.cells))
            kinds = kinds_of(distinct, options)
            values = {cell for cell, kind in zip(distinct, kinds, strict=True) if kind in VALUES}
            if 2 * len(values) > len(distinct):
                columns.all[position] = with_cells(column, [cell for cell in column.cells if cell in values], options)


def holds_truths(column: Column) -> bool:
    return bool(column.cells) and all(cell.lower() in ("true", "false") for cell in column.cells)


def _unknown(name: str, columns: Columns) -> FitError:
    import difflib

    names = list(columns.positions)
    if not name.isascii() and (garbled := [known for known in names if is_undecodable(known)]):
        return _undecodable(garbled[0], columns.source)
    near = difflib.get_close_matches(name[:200], names)
    hint = f"did you mean {' or '.join(map(quote, near))}?" if near else f"it has {listed(map(quote, names), 12)}"
    if ".." in name and all(map(columns.named, name.split(".."))):
        hint = "a range of columns can only be the target of fit"
    return UsageError(f"{columns.source} has no column {quote(name)}", hint)


def _undecodable(name: str, source: str) -> DataError:
    return DataError(f"{source}: the column name {quote(name)} is not UTF-8 text", ENCODING_HINT)


def usable(column: Column, source: str) -> Column:
    """The column, unless its name could not be decoded, and so could not be shown or saved."""
    if is_undecodable(column.name):
        raise _undecodable(column.name, source)
    return column


def split_names(text: str, columns: Columns) -> list[str]:
    """A list cut at its commas, but for those inside a column's name, brackets or backticks."""
    pieces, items = text.split(","), []
    most = 1 + max(name.count(",") for name in columns.positions)
    while pieces:
        size = next((size for size in range(most, 0, -1) if columns.named(",".join(pieces[:size]))), 0)
        if not size:
            size = next((size for size in range(1, len(pieces)) if _is_closed(",".join(pieces[:size]))), len(pieces))
        items.append(",".join(pieces[:size]).strip())
        del pieces[:size]
    return items


def _is_closed(text: str) -> bool:
    """Whether it leaves no bracket or backtick open."""
    return text.count("(") <= text.count(")") and text.count("`") % 2 == 0


_INDEX_NAMES = {"index", "idx", "row", "rownum", "row_number", "obs", "no", "no.", "#"}
_DESCRIPTIONS = {"number": "numbers", "date": "dates", "duration": "times", "empty": "no values at the start"}


def _is_identifier(column: Column) -> bool:
    """By its name, as with id, user_id and userId, or an index that counts the rows."""
    name = column.heading or column.name
    lower = name.lower()
    if lower in ("id", "rownames") or lower.endswith(("_id", " id", ".id", "-id")) or name.endswith("Id"):
        return True
    if name.endswith("ID") and name[-3].islower():
        return True
    cells = list(column.cells) if lower in _INDEX_NAMES else []
    return len(cells) > 2 and any(cells == [str(first + row) for row in range(len(cells))] for first in (0, 1))


def is_label(column: Column) -> bool:
    return column.is_row_label or _is_identifier(column)


def _is_filled(column: Column) -> bool:
    """Whether it is part of the table, and not a nameless gap or a note beside it."""
    return bool(column.heading) or (column.kind != "empty" and not column.is_aside)


def _description(column: Column) -> str:
    if column.is_aside:
        return "beside the table"
    if is_label(column):
        return "row labels" if column.is_row_label else "an identifier"
    return _DESCRIPTIONS.get(column.kind, "text" if column.levels is None else "category")


def looks_like_a_value(cell: str) -> bool:
    """As 12 kg does, or a date in a form that is not known."""
    return bool(re.match(r"\W{0,2}\d|[A-Za-z]{3,9}\W{1,2}\d+\W+\d", cell))


def holds_garbled_values(column: Column) -> bool:
    """Mostly distinct cells that look like values, and must not pass for levels."""
    cells = column.cells
    return 2 * sum(map(looks_like_a_value, cells)) > len(cells) > 2 and 2 * len(set(cells)) > len(cells)


def _held_constant(condition: Expression | None) -> set[str]:
    """The columns that --where leaves with one value, as in year == 2024 and x > 0."""
    if condition is None:
        return set()
    if condition.op == "and":
        return _held_constant(condition.args[0]) | _held_constant(condition.args[1])
    is_held = condition.op == "==" and condition.args[0].op == "column" and not condition.args[1].columns
    return set(condition.columns) if is_held else set()


def default_target(
    columns: Columns, roles: Roles, in_curves: Collection[str], in_features: Collection[str]
) -> tuple[Term, list[str]]:
    """The last column that has no other role, and a notice if others could have been meant."""
    if len(columns.all) <= 2:  # a weight such as 1/y leaves y the target
        roles = roles.without("weights", "sigma")
    taken = roles.columns | _held_constant(roles.where) | set(in_curves)
    free = [column for column in columns.all if _is_filled(column) and column.name not in taken]
    candidates = [column for column in free if not is_label(column)]
    if sum(column.kind != "empty" for column in candidates) >= (1 if in_features or in_curves else 2):
        candidates = [column for column in candidates if column.kind != "empty"]
    if in_curves and not free:
        raise DataError(f"{columns.source} has no column left to be the target", "name the target with -y")
    target = usable((candidates or free or columns.all)[-1], columns.source)
    rivals = [column for column in candidates[:-1] if column.kind != "text" and column.name not in in_features]
    needed_as_features = 0 if in_features or in_curves else 1
    notices = []
    if free and target is not free[-1]:
        reason = "is a label" if is_label(free[-1]) else "starts empty"
        notices.append(f"took {target.name} as the target, since {free[-1].name} {reason}; name another with -y")
    elif len(rivals) > needed_as_features:
        notices.append(f"took {target.name} as the target; name another with -y")
    return Term.plain(Variable(target.name)), notices


def _others(columns: Columns, roles: Roles) -> list[Column]:
    """The columns that have no role, and so could be features."""
    taken = roles.columns | _held_constant(roles.where)
    return [column for column in columns.all if column.name not in taken and _is_filled(column)]


def _left_out_notices(others: list[Column], chosen: list[Column], advice: str) -> list[str]:
    names = {column.name for column in chosen}
    left_out = [f"{column.name} ({_description(column)})" for column in others if column.name not in names]
    return [f"left out {listed(left_out)}; {advice}"] if left_out else []


def default_features(columns: Columns, roles: Roles) -> tuple[list[Term], list[str]]:
    """Every other numeric column, or the first of some lesser choices that exists, and notices of what was done."""
    if sum(map(_is_filled, columns.all)) == 1:
        return [Term.plain(variable_of(ROW))], ["the table has one column, so it is fitted against the row's number"]
    others = _others(columns, roles)
    measured = [column for column in others if not is_label(column)]
    in_target = roles.target.columns
    weighting = [columns[name] for name in roles.weights.columns if name in columns.positions] if roles.weights else []
    choices = [
        [column for column in measured if column.kind == "number"],
        [column for column in measured if column.kind == "date"],
        [column for column in measured if column.kind == "duration"],
        [column for column in weighting if column.kind == "number" and column.name not in in_target],
        [column for column in others if column.kind == "number" and not column.is_row_label],
    ]
    chosen = next(filter(None, choices), None)
    if chosen is None:
        if garbled := next(filter(holds_garbled_values, others), None):
            raise why_not_numeric(garbled, columns.source)
        if not others:
            raise DataError(f"{columns.source} has no column left to be x", "name x with -x; -x row counts the rows")
        raise DataError(
            f"{columns.source} has no numeric column to use as a feature, only "
            + listed(f"{quote(column.name)} ({_description(column)})" for column in others),
            "name a category with -x, pass -x row for a trend, or check the --delimiter and --decimal",
        )
    aside = [each for each in columns.all if each.is_aside and each.kind != "empty" and each.name not in roles.columns]
    notices = _left_out_notices([*others, *aside], chosen, "choose features with -x")
    if chosen is choices[-1]:
        names = listed(column.name for column in chosen)
        notices.insert(0, f"used {names}, which looks like an identifier, as no other column could be the feature")
    return [Term.plain(Variable(usable(column, columns.source).name)) for column in chosen], notices


def all_other_terms(columns: Columns, roles: Roles) -> tuple[list[Term], list[str]]:
    """What a full stop stands for. Text that differs in every row names the rows, and is no category."""

    def is_usable(column: Column) -> bool:
        if column.kind == "text" and (len(set(column.cells)) == len(column.cells) > 2 or holds_garbled_values(column)):
            return False
        return column.kind != "empty" and not is_label(column)

    others = _others(columns, roles)
    chosen = [usable(column, columns.source) for column in others if is_usable(column)]
    terms = [Term((Factor(Variable(column.name), 0 if column.kind == "text" else 1),)) for column in chosen]
    return terms, _left_out_notices(others, chosen, "name a column to use it")
