"""A model that can be saved and applied to new rows."""

import os
from typing import TYPE_CHECKING, Any, Unpack

from fitcli.api.files import atomic_file, check_outputs
from fitcli.arrays import Array
from fitcli.errors import UsageError
from fitcli.fitting.model_file import to_json
from fitcli.fitting.saved_model import SavedModel
from fitcli.options.commands import Path, PredictOptions
from fitcli.options.option import checked, declared
from fitcli.options.reading import InputOptions, read_options
from fitcli.options.spec import Source
from fitcli.threads import working

if TYPE_CHECKING:
    from fitcli.api.predictions import Predictions


class FittedModel:
    def __init__(self, model: SavedModel) -> None:
        self.model = model

    @property
    def estimates(self) -> dict[str, Any]:
        """By term; for a model of groups, by group and then by term."""
        by_group = {
            name: dict(zip(fit.names, fit.estimates.tolist(), strict=True)) for name, fit in self.model.fits.items()
        }
        return by_group[""] if self.model.by is None else by_group

    def predict(self, data: Any = None, **options: Unpack[PredictOptions]) -> "Predictions":
        """For each row of `data`, or for the points of `at`. With `inverse`, the x for each reading."""
        from fitcli.api import predictions

        with working():
            given = checked(declared(PredictOptions), options)
            predictions.check_question(given, has_data=data is not None)
            return predictions.predict(self.model, Source(data, read_options(given)), given).array()

    def residuals(self, data: Any, **options: Unpack[InputOptions]) -> Array:
        """Observed minus predicted, for each row of `data`, in the units of the predictions."""
        answer = self.predict(data, **options)
        if "residual" not in answer.columns:
            raise UsageError(f"there are no residuals, as the data lacks {self.model.first.target.label()}")
        return answer.columns["residual"]

    def save(self, path: Path) -> None:
        check_outputs([], save=os.fspath(path))
        with atomic_file(os.fspath(path)) as file:
            file.write(to_json(self.model).encode())
