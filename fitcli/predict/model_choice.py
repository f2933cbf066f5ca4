"""Which of a saved file's models each row is for, and what to say about those models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np

from fitcli.arrays import Array
from fitcli.data.blocks import Block
from fitcli.data.columns import Columns
from fitcli.errors import DataError, UsageError, counted, listed, quote
from fitcli.fitting.saved_model import SavedModel
from fitcli.formula.encoding import Transform
from fitcli.formula.levels import MISSING_CODE, Clusters, Groups, name_parts


class Models:
    """One model, or one for each group. A group's code is its place in `all`; one with no model comes after those."""

    def __init__(self, saved: SavedModel) -> None:
        self.by, self.by_columns, self.all = saved.by, saved.by_columns, list(saved.fits.values())
        self.names = [] if saved.by is None else [*saved.fits, *saved.unfitted]
        self.first = self.all[0]  # for what they all share
        self.numbers = self.first.transform.numbers
        self.labels = [*self.first.transform.labels, *self.first.effects, *self.by_columns]
        self.are_undone = all(model.gives_own_units for model in self.all)
        self.answer_kind = self.first.kind_of(self.first.target.columns[0]) if self.are_undone else "number"
        parts = [name_parts(name) if len(self.by_columns) > 1 else [name] for name in self.names]
        self.by_levels = {
            column: Groups(column, fixed=list(dict.fromkeys(levels)))
            for column, levels in zip(self.by_columns, zip(*parts, strict=True), strict=True)
        }
        self._group_of_levels = {tuple(levels): code for code, levels in enumerate(parts)}
        self._effect_levels = [Clusters(name, fixed=each.levels) for name, each in self.first.effects.items()]
        self._origins = {
            variable: np.array([model.transform.origins[variable] for model in self.all])
            for variable in self.first.transform.origins
        }

    def predictions(self, z: Array) -> Array:
        """Converts linear predictors. A transformed target comes back in its column's own units, if it can."""
        target = self.first.target
        undone = target.undo(z) if self.are_undone and not target.is_column else None
        return self.first.family.mean(z) if undone is None else undone

    def check_has_groups(self, columns: Columns, is_typed: bool) -> None:
        """Refuses new rows that don't say whose model they are for, as a table with a target in each column won't."""
        for name, levels in self.by_levels.items():
            if not (columns.named(name) or columns.find_late(name)):
                choices = listed(map(quote, levels.names))
                if is_typed:
                    raise UsageError(
                        f"the model needs a value for {quote(name)}", f"add --at {name}=VALUE, from {choices}"
                    )
                raise DataError(
                    f"{columns.source} has no column {quote(name)}, which the model needs",
                    f"it picks each row's fit, from {choices}; or name one with --at {name}=VALUE in place of a file",
                )

    def codes(self, block: Block) -> Array:
        """The code of each row's group, or a negative one if that is missing. The block starts with `labels`."""
        labels = block.labels[len(self.labels) - len(self.by_columns) :]
        level_codes = [
            own.encode(each, block.places) for own, each in zip(self.by_levels.values(), labels, strict=False)
        ]
        return self.groups(level_codes, is_typed=not block.places.word)

    def groups(self, level_codes: Sequence[Array], is_typed: bool = False) -> Array:
        """Combines codes of `by_levels`. A group that the fit never saw is an error, as is typing an unfitted one."""
        codes = level_codes[0]
        if len(level_codes) > 1:
            combinations, which = np.unique(np.broadcast_arrays(*level_codes), axis=1, return_inverse=True)
            codes = np.array([self._group(each) for each in combinations.T.tolist()], int)[which.ravel()]
        if is_typed and codes[0] >= len(self.all):
            raise DataError(self.unfitted_notice([codes[0]]), "the table of fitcli fit --by says why")
        return codes

    def _group(self, level_codes: list[int]) -> int:
        if min(level_codes) < 0:
            return MISSING_CODE
        levels = tuple(own.names[code] for own, code in zip(self.by_levels.values(), level_codes, strict=True))
        if levels not in self._group_of_levels:
            raise DataError(
                f"{self.by} {quote(', '.join(levels))} is not a group that the model knows",
                f"it was fitted with {listed(map(quote, self.names))}",
            )
        return self._group_of_levels[levels]

    def absorbed_effects(self, block: Block) -> Array:
        """What they add to each row of a block that starts with `labels`; NaN where a level is missing."""
        total, labels = np.zeros(block.numbers.shape[1]), block.labels[len(self.first.transform.labels) :]
        for levels, effects, own in zip(self._effect_levels, self.first.effects.values(), labels, strict=False):
            codes = levels.encode(own, block.places)
            total += np.where(codes == MISSING_CODE, np.nan, effects.values.take(codes))
        return total

    def lack_levels(self, groups: Array, codes: Mapping[str, Array]) -> Array:
        """Which rows have a level that their group's training rows did not. `codes` are for `with_absent_levels`."""
        lacking = np.zeros(len(groups), bool)
        for name, is_absent in self.with_absent_levels.items():
            lacking |= is_absent[groups, codes[name]]
        return lacking

    @cached_property
    def with_absent_levels(self) -> dict[str, Array]:
        """For each such category, (groups, levels). The last of each is false, for a code that is missing."""
        tables: dict[str, Array] = {}
        for group, model in enumerate(self.all):
            for name, absent in model.absent_levels.items():
                levels = model.transform.levels[name].names
                if name not in tables:
                    tables[name] = np.zeros((len(self.names) + 2, len(levels) + 1), bool)
                tables[name][group, list(map(levels.index, absent))] = True
        return tables

    def transform_for(self, codes: Array) -> Transform:
        """A transform for rows of several groups at once, each measured from its own model's origins."""
        return self.first.transform.at_origins(
            {variable: origins.take(codes, mode="clip") for variable, origins in self._origins.items()}
        )

    def unfitted_notice(self, codes: Iterable[int]) -> str:
        return f"there is no model for {self._named(codes)}, which gave no fit to trust"

    def _named(self, codes: Iterable[int]) -> str:
        return f"{self.by} {listed(quote(self.names[code]) for code in codes)}"

    def notices(self, used: Iterable[int], wants_interval: bool) -> list[str]:
        """What to say of the models of the groups that some row `used`."""
        codes = sorted(used)
        fitted = [code for code in codes if code < len(self.all)]
        notices = []
        if narrow := [code for code in fitted if self.all[code].absent_levels]:
            name, levels = next(iter(self.all[narrow[0]].absent_levels.items()))
            notices.append(
                f"there is no answer for a level that a group was fitted without, "
                f"such as {name} {quote(levels[0])} in {self._named(narrow[:1])}"
            )
        whole = [code for code in fitted if not self.all[code].absent_levels]
        if partial := [code for code in whole if np.isnan(self.all[code].estimates).any()]:
            model = self.all[partial[0]]
            lacking = [name for name, estimate in zip(model.names, model.estimates, strict=True) if np.isnan(estimate)]
            whose = "the model" if self.by is None else f"the model of {self._named(partial[:1])}"
            others = f"; {counted(len(partial) - 1, 'more group')} may lack others" if len(partial) > 1 else ""
            notices.append(f"{whose} has no estimate for {listed(lacking)}, which predictions ignore{others}")
        if wants_interval and (bare := [code for code in fitted if self.all[code].uncertainty is None]):
            whose = "the model" if self.by is None else f"the model of {self._named(bare)}"
            notices.append(f"there is no interval, as {whose} has no standard errors")
        if unfitted := codes[len(fitted) :]:
            notices.append(self.unfitted_notice(unfitted))
        return notices

    def ranges(self, names: list[str]) -> tuple[Array, Array]:
        """The lowest and the highest training values, each as (columns, models)."""
        ends = np.array([[model.ranges[name] for model in self.all] for name in names]).reshape(-1, len(self.all), 2)
        return ends[..., 0], ends[..., 1]

    def range_text(self, name: str) -> str:
        return f"{name} ({self.first.range_text(name) if self.by is None else f'for that {self.by}'})"


def runs_of(sorted_codes: Array) -> Iterator[tuple[int, slice]]:
    """Each distinct code, and where it lies."""
    codes, starts = np.unique(sorted_codes, return_index=True)
    stops = [*starts[1:].tolist(), len(sorted_codes)]
    return zip(codes.tolist(), map(slice, starts.tolist(), stops), strict=False)
