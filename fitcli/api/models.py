"""A model that can be saved and applied to new rows."""

import os
from typing import Any

from fitcli.api.files import atomic_file, check_outputs
from fitcli.fitting.model import GroupedModel, Model
from fitcli.fitting.model_file import to_json
from fitcli.options.commands import Path


class FittedModel:
    def __init__(self, model: Model | GroupedModel) -> None:
        self.model = model

    @property
    def estimates(self) -> dict[str, Any]:
        """By term; for a model of groups, by group and then by term."""
        if isinstance(self.model, GroupedModel):
            return {name: FittedModel(model).estimates for name, model in self.model.models.items()}
        return dict(zip(self.model.names, self.model.estimates.tolist(), strict=True))

    def save(self, path: Path) -> None:
        check_outputs([], save=os.fspath(path))
        with atomic_file(os.fspath(path)) as file:
            file.write(to_json(self.model).encode())
