import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the program sets it, and before numpy loads

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Cli

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("COLUMNS", "NO_COLOR", "FORCE_COLOR", "FITCLI_MEMORY_MB"):
        monkeypatch.delenv(name, raising=False)
    return Cli(tmp_path)


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """The command line runs everything under this state, so tests of the inner layers do too."""
    import numpy as np

    with np.errstate(all="ignore"):
        yield
